"""Sublinear TF-IDF with smoothed idf and rows of unit length, as scikit-learn defines them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import Columns, NgramCounts
from nli_spark.features.sparse.hashing import Keys, Positions


@dataclass(frozen=True)
class TfidfWeighting:
    keys: Keys  # the vocabulary, ascending
    idf: NDArray[np.float32]

    @classmethod
    def fit(cls, training: NgramCounts, min_df: int) -> Self:
        frequencies = np.bincount(training.matrix.indices, minlength=len(training.keys))
        kept = frequencies >= min_df
        idf = np.log((1 + training.matrix.shape[0]) / (1 + frequencies[kept])) + 1
        return cls(training.keys[kept], idf.astype(np.float32))

    def transform(self, counts: NgramCounts) -> sparse.csr_matrix:
        """A row for each text and a column for each of `keys`."""
        matrix = counts.over(self.keys)
        np.log(matrix.data, out=matrix.data)
        _weigh(matrix.data, matrix.indices, matrix.indptr, self.idf)
        return matrix


@njit(cache=True)
def _weigh(
    logs: NDArray[np.float32], columns: Columns, row_starts: Positions, idf: NDArray[np.float32]
) -> None:
    for row in range(len(row_starts) - 1):
        entries = range(row_starts[row], row_starts[row + 1])
        squares = 0.0
        for entry in entries:
            logs[entry] = (1 + logs[entry]) * idf[columns[entry]]
            squares += logs[entry] ** 2
        length = np.sqrt(squares)
        for entry in entries:
            logs[entry] /= length
