"""Features in [0, 1], by the ranges that the training texts have. Other texts are clipped to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import Columns, NgramCounts
from nli_spark.features.sparse.families import Weighting
from nli_spark.features.sparse.hashing import Keys, Positions
from nli_spark.features.sparse.measures import Table

Values = NDArray[np.float32]


def weighted(counts: sparse.csr_matrix, tokens: Positions, weighting: Weighting) -> sparse.csr_matrix:
    """Turn counts into the paper's values, in place. `tokens` is each text's length."""
    if weighting == "presence":
        counts.data[:] = 1
        return counts
    if weighting == "log-frequency":
        np.log1p(counts.data, out=counts.data)
    counts.data /= tokens.astype(np.float32).repeat(np.diff(counts.indptr))
    return counts


@dataclass(frozen=True)
class NgramScale:
    """An absent n-gram is 0, so only the greatest value of each needs keeping."""

    keys: Keys
    maxima: Values

    @classmethod
    def fit_transform(
        cls, training: NgramCounts, tokens: Positions, weighting: Weighting, min_count: int
    ) -> tuple[Self, sparse.csr_matrix]:
        keys = training.keys[training.totals() >= min_count]
        values = weighted(training.over(keys), tokens, weighting)
        maxima = _column_maxima(values.data, values.indices, len(keys))
        _divide(values.data, values.indices, maxima)
        return cls(keys, maxima), values

    def transform(self, counts: NgramCounts, tokens: Positions, weighting: Weighting) -> sparse.csr_matrix:
        values = weighted(counts.over(self.keys), tokens, weighting)
        _divide(values.data, values.indices, self.maxima)
        return values


@dataclass(frozen=True)
class DenseScale:
    lows: Table
    spans: Table

    @classmethod
    def fit(cls, training: Table) -> Self:
        if len(training) == 0:
            return cls(np.zeros(training.shape[1]), np.zeros(training.shape[1]))
        return cls(training.min(axis=0), np.ptp(training, axis=0))

    def transform(self, values: Table) -> sparse.csr_matrix:
        above = (values - self.lows).clip(0, self.spans)
        return sparse.csr_matrix(above / np.where(self.spans > 0, self.spans, 1), dtype=np.float32)


@njit(cache=True)
def _column_maxima(values: Values, columns: Columns, width: int) -> Values:
    maxima = np.zeros(width, dtype=np.float32)
    for entry in range(len(values)):
        maxima[columns[entry]] = max(maxima[columns[entry]], values[entry])
    return maxima


@njit(cache=True)
def _divide(values: Values, columns: Columns, maxima: Values) -> None:
    for entry in range(len(values)):
        values[entry] = min(values[entry] / maxima[columns[entry]], 1)
