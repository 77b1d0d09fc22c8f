"""The 64-bit keys of n-grams, and how often each occurs in each text.

Saved models hold the keys, so their arithmetic must never change. Among 100 million distinct n-grams, the
chance that any two share a key is 1 in 3,700.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from nli_spark.storage.arrays import Arrays

Keys = NDArray[np.uint64]
Positions = NDArray[np.int64]
Columns = NDArray[np.int32]
Values = NDArray[np.float32]

NO_KEY = np.uint64(0)
NO_SUCCESSOR = -1
_DROPPED = -1
_SEED = np.uint64(0x9E3779B97F4A7C15)


@njit(cache=True, inline="always")
def _extended(key: np.uint64, symbol: np.uint64) -> np.uint64:
    """The key of a sequence with one more symbol, by SplitMix64's finaliser. It is never NO_KEY."""
    mixed = key * _SEED + symbol
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return max(mixed ^ (mixed >> np.uint64(31)), np.uint64(1))


@njit(cache=True, nogil=True)
def span_keys(symbols: Keys, starts: Positions, ends: Positions) -> Keys:
    """One key for each `symbols[start:end]`."""
    keys = np.empty(len(starts), dtype=np.uint64)
    for span in range(len(starts)):
        key = _SEED
        for position in range(starts[span], ends[span]):
            key = _extended(key, symbols[position])
        keys[span] = key
    return keys


@njit(cache=True, nogil=True)
def chain_keys(symbols: Keys, successors: Positions, order: int) -> Keys:
    """At [i, n - 1], the key of the n symbols met by following `successors` from i, or else NO_KEY."""
    keys = np.zeros((len(symbols), order), dtype=np.uint64)
    for start in range(len(symbols)):
        key, position = _SEED, start
        for length in range(order):
            key = _extended(key, symbols[position])
            keys[start, length] = key
            position = successors[position]
            if position == NO_SUCCESSOR:
                break
    return keys


def pair_keys(first: Keys, second: Keys) -> Keys:
    starts = np.arange(0, 2 * len(first), 2)
    return span_keys(np.column_stack([first, second]).ravel(), starts, starts + 2)


def ngram_keys(symbols: Keys, offsets: Positions, order: int) -> Keys:
    """`chain_keys` from left to right. No n-gram crosses one of the `offsets`."""
    successors = np.arange(1, len(symbols) + 1)
    successors[offsets[offsets > 0] - 1] = NO_SUCCESSOR
    return chain_keys(symbols, successors, order)


def code_points(text: str) -> Keys:
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32).astype(np.uint64)


def offsets_of(lengths: ArrayLike) -> Positions:
    """Where each of these runs starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def string_keys(strings: pa.Array) -> Keys:
    """One key for each string."""
    encoded = strings.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    offsets = offsets_of([len(string) for string in distinct])
    return span_keys(code_points("".join(distinct)), offsets[:-1], offsets[1:])[encoded.indices.to_numpy()]


@dataclass(frozen=True)
class NgramCounts:
    keys: Keys  # ascending, one for each column
    matrix: sparse.csr_matrix  # float32, a row for each text, with sorted columns

    @classmethod
    def of(cls, keys: Keys, offsets: Positions, amounts: Values | None = None) -> Self:
        """Count a table of keys such as `ngram_keys` gives. `offsets` divides its rows among the texts.

        Each key counts once, unless `amounts` says how much.
        """
        amounts = np.empty(0, np.float32) if amounts is None else amounts
        distinct, counts, columns, row_starts = _count(keys.ravel(), offsets * keys.shape[1], amounts)
        ascending = np.argsort(distinct)
        rank = np.empty(len(distinct), dtype=np.int32)
        rank[ascending] = np.arange(len(distinct), dtype=np.int32)
        matrix = sparse.csr_matrix((counts, rank[columns], row_starts), (len(offsets) - 1, len(distinct)))
        # Going through the other layout sorts every row in linear time.
        return cls(distinct[ascending], matrix.tocsc().tocsr())

    @classmethod
    def stacked(cls, blocks: Sequence[Self], min_count: int = 0) -> Self:
        """The blocks' texts one below the other, less the n-grams that occur under `min_count` times."""
        keys = np.concatenate([block.keys for block in blocks])
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        if min_count:
            totals = np.zeros(len(keys))
            for block in blocks:
                totals[np.searchsorted(keys, block.keys)] += block.totals()
            keys = keys[totals >= min_count]
        return cls(keys, sparse.vstack([block.over(keys) for block in blocks], format="csr"))

    def take(self, rows: Positions) -> Self:
        return type(self)(self.keys, self.matrix[rows])

    def summed(self, offsets: Positions) -> Self:
        """A row for each run of rows, such as an essay's sentences."""
        content = (self.matrix.data, self.matrix.indices, self.matrix.indptr[offsets])
        matrix = sparse.csr_matrix(content, (len(offsets) - 1, len(self.keys)), copy=True)
        matrix.sum_duplicates()
        return type(self)(self.keys, matrix)

    def totals(self) -> Values:
        """Each n-gram's occurrences in all the texts."""
        return np.ones(self.matrix.shape[0], np.float32) @ self.matrix

    def users(self, groups: Positions | None = None) -> NDArray[np.int64]:
        """For each n-gram, how many texts have it, or how many of their `groups`."""
        matrix = self.matrix if groups is None else summed_by(groups, self.matrix, groups.max() + 1)
        return np.bincount(matrix.indices, minlength=len(self.keys))

    def over(self, vocabulary: Keys) -> sparse.csr_matrix:
        """The counts with a column for each key of an ascending vocabulary. Other n-grams are left out."""
        matrix = self.matrix
        kept = _renumber(matrix.data, matrix.indices, matrix.indptr, columns_of(self.keys, vocabulary))
        return sparse.csr_matrix(kept, (matrix.shape[0], len(vocabulary)))

    def to_arrays(self) -> Arrays:
        counts = self.matrix.data
        return {
            "keys": self.keys,
            "counts": counts.astype(np.min_scalar_type(int(counts.max(initial=0)))),
            "columns": self.matrix.indices,
            "lengths": np.diff(self.matrix.indptr),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        content = (arrays["counts"].astype(np.float32), arrays["columns"], offsets_of(arrays["lengths"]))
        return cls(arrays["keys"], sparse.csr_matrix(content, (len(arrays["lengths"]), len(arrays["keys"]))))


def columns_of(keys: Keys, vocabulary: Keys) -> Columns:
    """Each key's place in an ascending vocabulary, or -1."""
    if len(vocabulary) == 0:
        return np.full(len(keys), _DROPPED, dtype=np.int32)
    places = np.searchsorted(vocabulary, keys).clip(max=len(vocabulary) - 1)
    return np.where(vocabulary[places] == keys, places, _DROPPED).astype(np.int32)


@njit(cache=True, nogil=True)
def _count(keys: Keys, offsets: Positions, amounts: Values) -> tuple[Keys, Values, Columns, Positions]:
    """Number the distinct keys through an open-addressed table, and count them text by text."""
    slots = 2
    while slots < 1.25 * len(keys):
        slots *= 2
    column_in_slot = np.full(slots, -1, dtype=np.int32)
    distinct = np.empty(len(keys), dtype=np.uint64)
    latest_entry = np.empty(len(keys), dtype=np.int64)
    counts = np.empty(len(keys), dtype=np.float32)
    columns = np.empty(len(keys), dtype=np.int32)
    row_starts = np.zeros(len(offsets), dtype=np.int64)
    width = entries = 0
    for text in range(len(offsets) - 1):
        for place in range(offsets[text], offsets[text + 1]):
            key, amount = keys[place], amounts[place] if len(amounts) else np.float32(1)
            if key == NO_KEY:
                continue
            slot = np.int64(key & np.uint64(slots - 1))
            while column_in_slot[slot] >= 0 and distinct[column_in_slot[slot]] != key:
                slot = (slot + 1) & (slots - 1)
            column = column_in_slot[slot]
            if column < 0:
                column = column_in_slot[slot] = width
                distinct[column], latest_entry[column] = key, -1
                width += 1
            if latest_entry[column] >= row_starts[text]:
                counts[latest_entry[column]] += amount
            else:
                latest_entry[column], columns[entries], counts[entries] = entries, column, amount
                entries += 1
        row_starts[text + 1] = entries
    return distinct[:width], counts[:entries], columns[:entries], row_starts


@njit(cache=True, nogil=True)
def _renumber(
    values: Values, columns: Columns, row_starts: Positions, new_columns: Columns
) -> tuple[Values, Columns, Positions]:
    kept_values, kept_columns = np.empty(len(values), np.float32), np.empty(len(values), np.int32)
    kept_starts = np.zeros(len(row_starts), dtype=np.int64)
    kept = 0
    for row in range(len(row_starts) - 1):
        for entry in range(row_starts[row], row_starts[row + 1]):
            kept_values[kept], kept_columns[kept] = values[entry], new_columns[columns[entry]]
            kept += kept_columns[kept] != _DROPPED
        kept_starts[row + 1] = kept
    return kept_values[:kept], kept_columns[:kept], kept_starts


def summed_by(owners: Positions, matrix: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """A row for each of `count` owners: the sum of the rows that it owns."""
    ownership = (np.ones(len(owners), dtype=matrix.dtype), (owners, np.arange(len(owners))))
    return sparse.csr_matrix(ownership, (count, len(owners))) @ matrix
