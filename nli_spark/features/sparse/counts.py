"""How often each n-gram occurs in each text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.hashing import NO_KEY, Keys, Positions, offsets_of
from nli_spark.storage.arrays import Arrays

Columns = NDArray[np.int32]
_DROPPED = -1


@dataclass(frozen=True)
class NgramCounts:
    keys: Keys  # ascending, one for each column
    matrix: sparse.csr_matrix  # float32, a row for each text, with sorted columns

    @classmethod
    def of(cls, keys: Keys, offsets: Positions, amounts: NDArray[np.float32] | None = None) -> Self:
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
    def stacked(cls, blocks: Sequence[Self], min_count: int = 1) -> Self:
        """The blocks' texts one below the other, less the n-grams that occur under `min_count` times."""
        keys = np.concatenate([block.keys for block in blocks])
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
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

    def totals(self) -> NDArray[np.float64]:
        """Each n-gram's occurrences in all the texts."""
        return _column_sums(self.matrix.data, self.matrix.indices, len(self.keys))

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
def _count(
    keys: Keys, offsets: Positions, amounts: NDArray[np.float32]
) -> tuple[Keys, NDArray[np.float32], Columns, Positions]:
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


@njit(cache=True)
def _column_sums(values: NDArray[np.float32], columns: Columns, width: int) -> NDArray[np.float64]:
    sums = np.zeros(width)
    for entry in range(len(values)):
        sums[columns[entry]] += values[entry]
    return sums


@njit(cache=True, nogil=True)
def _renumber(
    values: NDArray[np.float32], columns: Columns, row_starts: Positions, new_columns: Columns
) -> tuple[NDArray[np.float32], Columns, Positions]:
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
