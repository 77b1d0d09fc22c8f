"""Character n-grams that see where the writer began a new line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.features.sparse.hashing import Keys, Positions, code_points, offsets_of
from nli_spark.features.sparse.text import TextNgrams

_SPACE, _LINE_BREAK = ord(" "), ord("\n")


@dataclass(frozen=True)
class LayoutNgrams(TextNgrams):
    """White space at a text's ends, which is the file's and not the writer's, is left out.

    With `line_breaks`, a run of white space that holds one is a line break and not a space.
    """

    line_breaks: bool = False

    def _symbols(self, texts: Sequence[str]) -> tuple[Keys, Positions, Positions]:
        symbols, starts, ends = super()._symbols(texts)
        if self.unit == "words":
            return symbols, starts, ends
        bounds = offsets_of([len(text) for text in texts])
        kept = (symbols != _SPACE) | ~(np.isin(starts, bounds) | np.isin(ends, bounds))
        if self.line_breaks:
            breaks = np.flatnonzero(code_points("".join(texts)) == _LINE_BREAK)
            symbols[np.searchsorted(starts, breaks, side="right") - 1] = _LINE_BREAK
        return symbols[kept], starts[kept], ends[kept]
