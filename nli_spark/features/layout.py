"""Character n-grams that see where the writer began a new line, and no other difference between blanks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.features.sparse.hashing import Keys, Positions, code_points, offsets_of
from nli_spark.features.sparse.text import TextNgrams

_SPACE, _LINE_BREAK = ord(" "), ord("\n")


@dataclass(frozen=True)
class LayoutNgrams(TextNgrams):
    """With `layout`, a run of blanks is one line break if it holds any, and otherwise one space.

    Blanks at a text's ends, which are the file's and not the writer's, are then left out.
    """

    layout: bool = False

    def _symbols(self, texts: Sequence[str]) -> tuple[Keys, Positions, Positions]:
        symbols, starts, ends = super()._symbols(texts)
        if not self.layout:
            return symbols, starts, ends
        is_blank = np.strings.isspace(symbols.astype(np.uint32).view("U1"))
        breaks = np.flatnonzero(code_points("".join(texts)) == _LINE_BREAK)
        symbols[is_blank] = _SPACE
        symbols[np.searchsorted(starts, breaks, side="right") - 1] = _LINE_BREAK
        bounds = offsets_of([len(text) for text in texts])
        kept = ~(is_blank & (np.isin(starts, bounds) | np.isin(ends, bounds)))
        return symbols[kept], starts[kept], ends[kept]
