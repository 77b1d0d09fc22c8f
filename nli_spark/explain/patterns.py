"""The things whose uses are compared: words, marks, tag sequences, misspellings and substitutions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.explain.keyness import LEAST_WRITERS
from nli_spark.explain.records import Kind
from nli_spark.explain.running_text import Flags, RunningText
from nli_spark.features.sparse.hashing import Positions, offsets_of
from nli_spark.features.tokens import Ints

LONGEST_NGRAM = 3
_CLOSING_MARKS = frozenset(",.;:!?")


@dataclass(frozen=True)
class Patterns:
    """The pattern `numbers[i]` is used at the token `places[i]`."""

    table: pd.DataFrame  # by number: kind, ngram, length in tokens, and whether `ngram` is_literal text
    numbers: Ints
    places: Ints

    @classmethod
    def described(
        cls,
        kind: Kind,
        names: Sequence[str],
        codes: NDArray[np.integer],
        places: NDArray[np.integer],
        length: int,
    ) -> Self:
        """`names[codes[i]]` describes what is used at `places[i]`. Equal names are one pattern."""
        numbers, distinct = pd.factorize(np.array(names, dtype=object))
        table = pd.DataFrame({"kind": kind, "ngram": distinct, "length": length, "is_literal": False})
        return cls(table, numbers[codes].astype(np.int32), places.astype(np.int32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        firsts = offsets_of([len(part.table) for part in parts]).tolist()
        return cls(
            pd.concat([part.table for part in parts], ignore_index=True),
            np.concatenate([part.numbers + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.places for part in parts]),
        )

    def only(self, is_kept: Flags) -> Self:
        """`is_kept` has an entry for each pattern."""
        new_numbers, used = np.cumsum(is_kept, dtype=np.int32) - 1, is_kept[self.numbers]
        return type(self)(self.table[is_kept], new_numbers[self.numbers[used]], self.places[used])


def word_ngrams(text: RunningText, is_usable: Flags, function_words: frozenset[str]) -> Iterator[Patterns]:
    words = text.tokens.words
    is_mark = np.array([not any(map(str.isalnum, word)) for word in words])
    is_function = np.array([word in function_words for word in words])
    for ngrams, numbers, places in _ngrams(text.tokens.numbers, is_usable, text.essays):
        length, marks, functions = ngrams.shape[1], is_mark[ngrams].sum(1), is_function[ngrams].sum(1)
        # A mark with a function word, as in ", that", shows where the mark is put.
        is_punctuation = (marks == length) | ((length == 2) & (marks == 1) & (functions == 1))
        kinds = np.select([is_punctuation, functions == length], ["punctuation", "function words"], "words")
        table = {"kind": kinds, "ngram": _spelled(ngrams, words), "length": length, "is_literal": True}
        yield Patterns(pd.DataFrame(table), numbers, places).only(is_punctuation | (marks == 0))


def tag_sequences(text: RunningText, is_usable: Flags, tags: pa.ChunkedArray) -> Iterator[Patterns]:
    encoded = tags.combine_chunks().flatten().flatten().dictionary_encode()
    lengths = np.diff(text.tokens.sentence_offsets)
    sentences = np.arange(len(lengths)).repeat(lengths)
    for ngrams, numbers, places in _ngrams(encoded.indices.to_numpy(), is_usable, sentences):
        names = _spelled(ngrams, encoded.dictionary.to_pylist())
        yield Patterns.described("tag sequences", names, numbers, places, ngrams.shape[1])


def spacing(text: RunningText, is_usable: Flags) -> Iterator[Patterns]:
    """Where a mark has a space before it, or none after it."""
    is_mark = text.tokens_that(_CLOSING_MARKS.__contains__) & is_usable & text.has_own_spacing[text.essays]
    is_word = text.tokens_that(str.isalpha) & is_usable
    gaps = np.where(np.diff(text.essays) == 0, text.starts[1:] - text.ends[:-1], -1)
    spaced = np.flatnonzero(is_word[:-1] & (gaps > 0) & is_mark[1:])
    unspaced = np.flatnonzero(is_mark[:-1] & (gaps == 0) & is_word[1:])
    for name, places, marks in ("a space before", spaced, spaced + 1), ("no space after", unspaced, unspaced):
        codes, distinct = pd.factorize(text.tokens.numbers[marks])
        names = [f"{name} “{text.tokens.words[number]}”" for number in distinct]
        yield Patterns.described("punctuation", names, codes, places, 2)


def _ngrams(symbols: Ints, is_usable: Flags, stretches: Positions) -> Iterator[tuple[Ints, Ints, Ints]]:
    """For each length: a row of symbols for each frequent n-gram, and which is used at which place.

    An n-gram has usable tokens only, and all in one of the `stretches`.
    """
    places = np.flatnonzero(is_usable).astype(np.int32)
    numbers, ngrams = np.zeros(len(places), np.int32), np.empty((1, 0), np.int32)
    radix, is_usable = int(symbols.max()) + 1, np.append(is_usable, False)
    for further in range(LONGEST_NGRAM):
        last = places + further
        fits = is_usable[last] & (stretches.take(last, mode="clip") == stretches[places])
        codes, distinct = pd.factorize(numbers[fits].astype(np.int64) * radix + symbols[last[fits]])
        is_frequent = np.bincount(codes) >= LEAST_WRITERS
        shorter, symbol = np.divmod(distinct[is_frequent], radix)
        ngrams, kept = np.column_stack([ngrams[shorter], symbol]), is_frequent[codes]
        numbers, places = (np.cumsum(is_frequent, dtype=np.int32) - 1)[codes[kept]], places[fits][kept]
        yield ngrams, numbers, places


def _spelled(ngrams: Ints, symbols: Sequence[str]) -> list[str]:
    return list(map(" ".join, np.array(symbols, dtype=object)[ngrams].tolist()))
