"""Sublinear TF-IDF with smoothed idf and rows of unit length, as scikit-learn defines them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import Columns, NgramCounts, columns_of
from nli_spark.features.sparse.hashing import Keys, Positions
from nli_spark.storage.arrays import Arrays

Values = NDArray[np.float32]
# What a count c weighs: 1 + log(c), 1, or its square root.
Damping = Literal["log", "presence", "root"]
_DAMPED: dict[Damping, Callable[[Values], Values]] = {
    "log": lambda counts: 1 + np.log(counts),
    "presence": np.ones_like,
    "root": np.sqrt,
}


@dataclass(frozen=True)
class Tfidf:
    keys: Keys  # the vocabulary, ascending
    idf: Values
    unseen_idf: float = 0.0  # what another n-gram, which has no column, adds to its row's length
    damping: Damping = "log"

    @classmethod
    def fit(cls, keys: Keys, users: NDArray[np.int64], total: int, min_users: int) -> Self:
        """`users` says for each key how many of the `total` texts, or writers, have it."""
        kept = users >= min_users
        return cls(keys[kept], _idf(users[kept], total))

    def for_kernel(self, total: int, damping: Damping) -> Self:
        """With an unseen n-gram counted as that of a single user.

        A new text is then scaled like a training text, whose own rare n-grams are all in the vocabulary.
        """
        return replace(self, unseen_idf=float(_idf(np.array(1), total)), damping=damping)

    def transform(self, counts: NgramCounts) -> sparse.csr_matrix:
        """A row for each text and a column for each of `keys`."""
        matrix, columns = counts.matrix, columns_of(counts.keys, self.keys)
        frequencies = _DAMPED[self.damping](matrix.data)
        idf = np.full(len(columns), self.unseen_idf, dtype=np.float32)
        idf[columns >= 0] = self.idf[columns[columns >= 0]]
        weighed = _weigh(frequencies, matrix.indices, matrix.indptr, idf, columns)
        return sparse.csr_matrix(weighed, (matrix.shape[0], len(self.keys)))

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The baseline of format 1 stored the keys and their idf alone."""
        damping = cast(Damping, str(arrays.get("damping", "log")))
        return cls(arrays["keys"], arrays["idf"], float(arrays.get("unseen_idf", 0)), damping)


def _idf(users: NDArray[np.int64], total: int) -> Values:
    return (1 + np.log((1 + total) / (1 + users))).astype(np.float32)


@njit(cache=True, nogil=True)
def _weigh(
    frequencies: Values, ngrams: Columns, row_starts: Positions, idf: Values, columns: Columns
) -> tuple[Values, Columns, Positions]:
    """Weigh and scale each row, and keep the entries of those n-grams that have a column."""
    values, kept_columns = np.empty(len(ngrams), np.float32), np.empty(len(ngrams), np.int32)
    kept_starts = np.zeros(len(row_starts), dtype=np.int64)
    kept = 0
    for row in range(len(row_starts) - 1):
        squares = 0.0
        for entry in range(row_starts[row], row_starts[row + 1]):
            value, column = frequencies[entry] * idf[ngrams[entry]], columns[ngrams[entry]]
            squares += value * value
            values[kept], kept_columns[kept] = value, column
            kept += column >= 0
        kept_starts[row + 1] = kept
        for entry in range(kept_starts[row], kept):
            values[entry] /= np.sqrt(squares)
    return values[:kept], kept_columns[:kept], kept_starts
