"""A text's n-grams as a row of unit length, weighted by their rarity among writers.

The dot product of two rows is the texts' normalised spectrum kernel. It differs from the baseline's TF-IDF
in counting writers and not texts, and in keeping the rarest n-grams.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import NgramCounts, columns_of
from nli_spark.features.sparse.hashing import Keys

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class SpectrumWeighting:
    keys: Keys  # every n-gram of the training texts, ascending
    idf: NDArray[np.float32]  # one for each key, and last that of an unseen n-gram
    repeats: bool  # whether a count c weighs 1 + log(c), or only presence counts

    @classmethod
    def of(cls, keys: Keys, users: Numbers, writers: int, repeats: bool) -> Self:
        """`users` says for each key how many of the `writers` have it."""
        seen = users > 0
        idf = 1 + np.log((1 + writers) / (1 + np.append(users[seen], 1)))
        return cls(keys[seen], idf.astype(np.float32), repeats)

    def transform(self, counts: NgramCounts) -> sparse.csr_matrix:
        """A row for each text and a column for each of `keys`.

        An unseen n-gram has no column, but adds to the row's length as much as one that a single writer
        has. So a new text is scaled like a training text, whose own rare n-grams are all among the keys.
        """
        matrix = counts.matrix.copy()
        idf = self.idf[columns_of(counts.keys, self.keys)][matrix.indices]
        matrix.data = idf * (1 + np.log(matrix.data)) if self.repeats else idf
        lengths = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1], dtype=np.float32))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return NgramCounts(counts.keys, matrix).over(self.keys)


def summed_by(owners: Numbers, matrix: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """A row for each of `count` owners: the sum of the rows that it owns."""
    ownership = (np.ones(len(owners), dtype=matrix.dtype), (owners, np.arange(len(owners))))
    return sparse.csr_matrix(ownership, (count, len(owners))) @ matrix


def count_users(counts: NgramCounts, groups: Numbers) -> Numbers:
    """For each n-gram, how many groups of texts have it."""
    by_group = summed_by(groups, counts.matrix, groups.max() + 1)
    return np.bincount(by_group.indices, minlength=len(counts.keys))
