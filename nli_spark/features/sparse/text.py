"""Word and character n-grams of raw text, which need no annotator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.hashing import (
    NO_KEY,
    Keys,
    Positions,
    code_points,
    ngram_keys,
    offsets_of,
    span_keys,
)

_SPACE, _LETTER, _MARK = range(3)


@dataclass(frozen=True)
class Occurrences:
    """Every n-gram of one text: `keys[i]` is that of `text[starts[i]:ends[i]]`."""

    keys: Keys
    starts: Positions
    ends: Positions


@dataclass(frozen=True)
class TextNgrams:
    r"""The n-grams from 1 to `order`.

    A word is a match of `\w+|[^\w\s]`. Among characters, a run of two or more blanks counts as one space.
    """

    unit: Literal["words", "characters"]
    order: int
    lowercase: bool

    def count(self, texts: Sequence[str]) -> NgramCounts:
        symbols, starts, _ = self._symbols(texts)
        offsets = np.searchsorted(starts, offsets_of([len(text) for text in texts]))
        return NgramCounts.of(ngram_keys(symbols, offsets, self.order), offsets)

    def occurrences(self, text: str) -> Occurrences:
        symbols, starts, ends = self._symbols([text])
        keys = ngram_keys(symbols, np.array([0, len(symbols)]), self.order)
        first, further = np.nonzero(keys != NO_KEY)
        return Occurrences(keys[first, further], starts[first], ends[first + further])

    def _symbols(self, texts: Sequence[str]) -> tuple[Keys, Positions, Positions]:
        """The units of the texts laid end to end, and the characters at which each starts and ends."""
        # Dotted capital I is the one letter whose lower case is longer, which would shift every position.
        cased = [text.replace("İ", "i").lower() for text in texts] if self.lowercase else texts
        codes = code_points("".join(cased))
        kinds = _kinds(codes)
        in_run = kinds == (_LETTER if self.unit == "words" else _SPACE)
        continues = np.zeros(len(codes) + 1, dtype=bool)
        continues[1:-1] = in_run[1:] & in_run[:-1]
        continues[offsets_of([len(text) for text in texts])] = False
        bounds = np.flatnonzero(~continues)
        starts, ends = bounds[:-1], bounds[1:]
        if self.unit == "characters":
            return np.where(ends - starts > 1, np.uint64(ord(" ")), codes[starts]), starts, ends
        is_word = kinds[starts] != _SPACE
        starts, ends = starts[is_word], ends[is_word]
        return span_keys(codes, starts, ends), starts, ends


def _kinds(codes: Keys) -> NDArray[np.int8]:
    places = codes.view(np.int64)
    seen = np.bincount(places)
    kinds = np.full(len(seen), _MARK, dtype=np.int8)
    for code in np.flatnonzero(seen):
        character = chr(code)
        if character.isspace():
            kinds[code] = _SPACE
        elif character.isalnum() or character == "_":
            kinds[code] = _LETTER
    return kinds[places]
