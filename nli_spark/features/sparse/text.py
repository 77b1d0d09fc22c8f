"""Word and character n-grams of raw text, which need no annotator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nli_spark.corpus.words import WORD, unspaced_words
from nli_spark.features.sparse.counts import (
    NO_KEY,
    Keys,
    NgramCounts,
    Positions,
    code_points,
    ngram_keys,
    offsets_of,
    span_keys,
)

# A model keeps the words that it was trained with. Version 1 took a word for a match of \w+, which ends
# at every combining mark. Version 2 took each character of a script without spaces for a word.
WORDS_VERSION = 3
_SPACE, _LETTER, _OTHER = range(3)
_ANY_OTHER_WORD = 1


@dataclass(frozen=True)
class Occurrences:
    """Every n-gram of one text: `keys[i]` is that of `text[starts[i]:ends[i]]`."""

    keys: Keys
    starts: Positions
    ends: Positions


@dataclass(frozen=True)
class TextNgrams:
    """The n-grams from 1 to `order`.

    Among words, each mark counts as one. Among characters, a run of blanks counts as one space. With
    `layout` it is a line break if it holds any, and blanks at a text's ends, which are the file's and not
    the writer's, are left out.
    """

    unit: Literal["words", "characters"]
    order: int
    lowercase: bool
    layout: bool = False
    words_version: int = WORDS_VERSION
    kept_words: Sequence[int] = ()  # keys of unigrams; if there are any, all other words are the same

    @staticmethod
    def stored(fields: Mapping[str, Any]) -> "TextNgrams":
        """From the `vars` that a model's manifest has."""
        return TextNgrams(**{"words_version": 1, **fields})

    @property
    def name(self) -> str:
        if self.kept_words:
            return "frames of common words"
        return f"{self.unit.removesuffix('s')} n-grams"

    def count(self, texts: Sequence[str]) -> NgramCounts:
        symbols, offsets = self.symbols_by_text(texts)
        return NgramCounts.of(ngram_keys(symbols, offsets, self.order), offsets)

    def symbols_by_text(self, texts: Sequence[str]) -> tuple[Keys, Positions]:
        """The units of the texts laid end to end, and the offset of each text among them."""
        symbols, starts, _ = self.symbols(texts)
        return symbols, np.searchsorted(starts, offsets_of([len(text) for text in texts]))

    def occurrences(self, text: str) -> Occurrences:
        symbols, starts, ends = self.symbols([text])
        keys = ngram_keys(symbols, np.array([0, len(symbols)]), self.order)
        first, further = np.nonzero(keys != NO_KEY)
        return Occurrences(keys[first, further], starts[first], ends[first + further])

    def symbols(self, texts: Sequence[str]) -> tuple[Keys, Positions, Positions]:
        """The units of the texts laid end to end, and the characters at which each starts and ends."""
        # Dotted capital I is the one letter whose lower case is longer, which would shift every position.
        cased = [text.replace("İ", "i").lower() for text in texts] if self.lowercase else texts
        codes = code_points("".join(cased))
        kinds = _kinds(codes, self.words_version)
        in_run = kinds == (_LETTER if self.unit == "words" else _SPACE)
        continues = np.zeros(len(codes) + 1, dtype=bool)
        continues[1:-1] = in_run[1:] & in_run[:-1]
        text_bounds = offsets_of([len(text) for text in texts])
        continues[text_bounds] = False
        if self.unit == "words" and self.words_version >= 3:
            for first, text in zip(text_bounds[:-1].tolist(), cased, strict=True):
                for start, end in unspaced_words(text):
                    continues[first + start + 1 : first + end] = True
                    continues[[first + start, first + end]] = False
        bounds = np.flatnonzero(~continues)
        starts, ends = bounds[:-1], bounds[1:]
        is_blank = kinds[starts] == _SPACE
        if self.unit == "words":
            starts, ends = starts[~is_blank], ends[~is_blank]
            keys = span_keys(codes, starts, ends)
            if self.kept_words:
                unigrams = ngram_keys(keys, np.array([0, len(keys)]), 1).ravel()
                keys[~np.isin(unigrams, np.array(self.kept_words, np.uint64))] = _ANY_OTHER_WORD
            return keys, starts, ends
        if not self.layout:
            return np.where(ends - starts > 1, np.uint64(ord(" ")), codes[starts]), starts, ends
        symbols = np.where(is_blank, np.uint64(ord(" ")), codes[starts])
        line_breaks = np.flatnonzero(codes == ord("\n"))
        symbols[np.searchsorted(starts, line_breaks, side="right") - 1] = ord("\n")
        is_bound = np.zeros(len(codes) + 1, dtype=bool)
        is_bound[text_bounds] = True
        kept = ~(is_blank & (is_bound[starts] | is_bound[ends]))
        return symbols[kept], starts[kept], ends[kept]


SINGLE_WORDS = TextNgrams("words", 1, lowercase=True)


def _kinds(codes: Keys, words_version: int) -> NDArray[np.int8]:
    places = codes.view(np.int64)
    seen = np.bincount(places)
    kinds = np.empty(len(seen), dtype=np.int8)
    for code in np.flatnonzero(seen).tolist():
        kinds[code] = _kind(chr(code), words_version)
    return kinds[places]


@cache
def _kind(character: str, words_version: int) -> int:
    if character.isspace():
        return _SPACE
    if words_version == 1:
        return _LETTER if character.isalnum() or character == "_" else _OTHER
    return _LETTER if WORD.fullmatch(2 * character) else _OTHER
