"""From symbols to integer ids, and from sentences to the windows that n-grams are counted in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.lm.symbols import END, START, UNKNOWN

# Word ids, one column for each n-gram, read backwards: row 0 holds the last words, row 1 those before them.
# An n-gram that is shorter than the array is filled up with NOTHING_ID.
Windows = NDArray[np.unsignedinteger]

NOTHING_ID, UNKNOWN_ID, START_ID, END_ID = range(4)
RESERVED = ("", UNKNOWN, START, END)
_WINDOWS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Sentences:
    """Sentences with their own dictionary."""

    symbols: pa.Array  # distinct
    indices: NDArray[np.integer]  # into `symbols`, for all the sentences end to end
    lengths: NDArray[np.integer]

    @staticmethod
    def encode(sentences: pa.Array) -> "Sentences":
        if isinstance(sentences, pa.ChunkedArray):
            sentences = sentences.combine_chunks()
        encoded = sentences.flatten().dictionary_encode()
        lengths = pc.list_value_length(sentences).fill_null(0).to_numpy()
        return Sentences(encoded.dictionary.cast(pa.large_string()), encoded.indices.to_numpy(), lengths)

    @property
    def positions(self) -> int:
        """How many symbols a model predicts in them, with each sentence's </s>."""
        return len(self.indices) + len(self.lengths)

    def frequencies(self) -> "Frequencies":
        return Frequencies(self.symbols, np.bincount(self.indices, minlength=len(self.symbols)))

    def windows(self, ids: NDArray, order: int, *, followed: bool = False) -> Iterator[Windows]:
        """The n-gram that ends at each position, in blocks of bounded size. `ids` are those of `symbols`.

        With `followed`, a further first row holds the word after each n-gram.
        """
        text, positions = self.padded(ids, order)
        for start in range(0, len(positions), _WINDOWS_AT_ONCE):
            block = positions[start : start + _WINDOWS_AT_ONCE]
            yield np.stack([text[block - back] for back in range(-followed, order)])

    def padded(self, ids: NDArray, order: int) -> tuple[NDArray, NDArray[np.intp]]:
        """All ids in a row, spaced so that no n-gram spans two sentences, and where the positions are."""
        gap = max(order - 1, 1)
        ends = np.cumsum(self.lengths + (gap + 1), dtype=np.intp) - 1
        text = np.full(self.positions + gap * len(ends) + 1, NOTHING_ID, ids.dtype)
        shift = np.repeat(np.arange(len(ends)) * (gap + 1) + gap, self.lengths)
        text[np.arange(len(self.indices)) + shift] = ids[self.indices]
        text[ends] = END_ID
        positions = np.flatnonzero(text)
        text[ends - self.lengths - 1] = START_ID
        return text, positions


@dataclass(frozen=True)
class Frequencies:
    symbols: pa.Array
    counts: NDArray[np.int64]

    @staticmethod
    def merge(parts: Iterable["Frequencies"]) -> "Frequencies":
        symbols, counts = zip(*((part.symbols, part.counts) for part in parts), strict=True)
        encoded = pa.concat_arrays(symbols).dictionary_encode()
        totals = np.bincount(encoded.indices.to_numpy(), np.concatenate(counts), len(encoded.dictionary))
        return Frequencies(encoded.dictionary, totals.astype(np.int64))


@dataclass(frozen=True)
class Vocabulary:
    symbols: pa.Array  # by id

    @staticmethod
    def of(frequencies: Frequencies, cap: int | None) -> "Vocabulary":
        """Ids follow frequency and then spelling, so that they do not depend on the order of the text."""
        table = pa.table({"count": frequencies.counts, "symbol": frequencies.symbols})
        ranking = pc.sort_indices(table, [("count", "descending"), ("symbol", "ascending")])
        return Vocabulary.listing(frequencies.symbols.take(ranking[:cap]))

    @staticmethod
    def listing(symbols: pa.Array) -> "Vocabulary":
        return Vocabulary(pa.concat_arrays([pa.array(RESERVED, pa.large_string()), symbols]))

    def __len__(self) -> int:
        return len(self.symbols)

    def ids(self, distinct: pa.Array) -> NDArray[np.unsignedinteger]:
        """The ids of some distinct symbols, in the narrowest type that holds every id."""
        # This way round, the hash table is built over the few and not over the many.
        found = pc.index_in(self.symbols, value_set=distinct).fill_null(-1).to_numpy()
        ids = np.full(len(distinct), UNKNOWN_ID, np.min_scalar_type(len(self)))
        known = np.flatnonzero(found >= 0)
        ids[found[known]] = known
        return ids
