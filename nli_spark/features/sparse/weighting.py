"""From counts to the values that a classifier sees: TF-IDF, or the stacked system's scaled frequencies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import Columns, Keys, NgramCounts, Positions, Values, columns_of
from nli_spark.storage.arrays import Arrays

MIN_WRITERS = 2  # of any feature in a model, which must hold nothing that only one writer wrote
# What a count c weighs: 1 + log(c), 1, or its square root.
Damping = Literal["log", "presence", "root"]
DAMPED: dict[Damping, Callable[[Values], Values]] = {
    "log": lambda counts: 1 + np.log(counts),
    "presence": np.ones_like,
    "root": np.sqrt,
}
# The stacked system's. presence: 1. frequency: count / tokens. log-frequency: ln(1 + count) / tokens.
Weighting = Literal["presence", "frequency", "log-frequency"]


@dataclass(frozen=True)
class Tfidf:
    """Damped counts times smoothed idf, in rows of unit length, as scikit-learn defines them."""

    keys: Keys  # the vocabulary, ascending
    idf: Values
    unseen_idf: float = 0.0  # what another n-gram, which has no column, adds to its row's length
    damping: Damping = "log"

    @classmethod
    def fit(cls, keys: Keys, users: NDArray[np.int64], total: int, min_users: int) -> Self:
        """`users` says for each key how many of the `total` texts, or writers, have it."""
        kept = users >= min_users
        return cls(keys[kept], smooth_idf(users[kept], total))

    @classmethod
    def of_writers(cls, counts: NgramCounts, writers: Positions, damping: Damping) -> Self:
        """With an idf that counts writers. Any other n-gram adds to a row's length as a single writer's does.

        So a new text is scaled like a training text, whose own rare n-grams are not in the vocabulary either.
        """
        total = len(np.unique(writers))
        tfidf = cls.fit(counts.keys, counts.users(writers), total, MIN_WRITERS)
        return replace(tfidf, unseen_idf=float(smooth_idf(np.array(1), total)), damping=damping)

    def transform(self, counts: NgramCounts) -> sparse.csr_matrix:
        """A row for each text and a column for each of `keys`."""
        matrix, columns = counts.matrix, columns_of(counts.keys, self.keys)
        frequencies = DAMPED[self.damping](matrix.data)
        idf = np.full(len(columns), self.unseen_idf, dtype=np.float32)
        idf[columns >= 0] = self.idf[columns[columns >= 0]]
        weighed = _weigh(frequencies, matrix.indices, matrix.indptr, idf, columns)
        return sparse.csr_matrix(weighed, (matrix.shape[0], len(self.keys)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """From its stored `vars`. The baseline of format 1 stored the keys and their idf alone."""
        damping = cast(Damping, str(arrays.get("damping", "log")))
        return cls(arrays["keys"], arrays["idf"], float(arrays.get("unseen_idf", 0)), damping)


def smooth_idf(users: NDArray[np.int64], total: int) -> Values:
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
    """Each n-gram's value in [0, 1], by its greatest in the training texts. Greater ones are clipped."""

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
    """Each measure in [0, 1], by its range in the training texts."""

    lows: NDArray[np.float64]
    spans: NDArray[np.float64]

    @classmethod
    def fit(cls, training: NDArray[np.float64]) -> Self:
        if len(training) == 0:
            return cls(np.zeros(training.shape[1]), np.zeros(training.shape[1]))
        return cls(training.min(axis=0), np.ptp(training, axis=0))

    def transform(self, values: NDArray[np.float64]) -> sparse.csr_matrix:
        above = (values - self.lows).clip(0, self.spans)
        return sparse.csr_matrix(above / np.where(self.spans > 0, self.spans, 1), dtype=np.float32)


@njit(cache=True, nogil=True)
def _column_maxima(values: Values, columns: Columns, width: int) -> Values:
    maxima = np.zeros(width, dtype=np.float32)
    for entry in range(len(values)):
        maxima[columns[entry]] = max(maxima[columns[entry]], values[entry])
    return maxima


@njit(cache=True, nogil=True)
def _divide(values: Values, columns: Columns, maxima: Values) -> None:
    for entry in range(len(values)):
        values[entry] = min(values[entry] / maxima[columns[entry]], 1)
