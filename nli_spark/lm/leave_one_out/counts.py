"""The counts of one model, kept so that texts can be added to it and taken out again."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.leave_one_out.index import ROOT, Ints, NgramIndex

# The columns of `ngrams`. An n-gram's links and counts share a row, as reading one then fetches the others.
# From TOTAL on they describe it as a context: the sum of its followers' counts, and how many of them have a
# count of 1, of 2, and of 3 or more.
SUFFIX, CONTEXT, LENGTH, COUNT, TOTAL, ONES, TWOS, MORE = range(8)


class Counts(NamedTuple):
    offsets: NDArray[np.int64]  # these three are the index's
    unigram: Ints
    longest: Ints
    ngrams: Ints
    of_counts: NDArray[np.int64]  # [n, k]: how many n-grams have the count k, for k from 1 to 4

    @classmethod
    def of(cls, index: NgramIndex, order: int) -> "Counts":
        """With no text added yet."""
        ngrams = np.zeros((len(index.suffix), 8), dtype=np.int32)
        ngrams[:, SUFFIX], ngrams[:, CONTEXT], ngrams[:, LENGTH] = index.suffix, index.context, index.length
        return cls(index.offsets, index.unigram, index.longest, ngrams, np.zeros((order + 1, 6), np.int64))


@njit(cache=True)
def clear(ngrams: Ints, of_counts: NDArray[np.int64]) -> None:
    for ngram in range(len(ngrams)):
        for column in range(COUNT, MORE + 1):
            ngrams[ngram, column] = 0
    of_counts.fill(0)


@njit(cache=True)
def change_counts(counts: Counts, adjusted: bool, rows: NDArray[np.int64], step: np.int32) -> None:
    """Add the texts of `rows` with a `step` of 1, or take them out with -1.

    `adjusted` counts are Kneser-Ney's: an n-gram inside longer ones counts the distinct symbols to its left.
    """
    offsets, _, longest, ngrams, of_counts = counts
    for row in rows:
        changing = longest[offsets[row] : offsets[row + 1]].copy()
        pending = len(changing)
        # Each pass leaves the suffixes that change too. It has no branch that waits on a read.
        while pending:
            kept = 0
            for place in range(pending):
                ngram = changing[place]
                history, n, before = ngrams[ngram, CONTEXT], ngrams[ngram, LENGTH], ngrams[ngram, COUNT]
                after = before + step
                ngrams[ngram, COUNT] = after
                ngrams[history, TOTAL] += step
                ngrams[history, TOTAL + min(before, 3)] -= before > 0
                ngrams[history, TOTAL + min(after, 3)] += after > 0
                of_counts[n, min(before, 5)] -= 1
                of_counts[n, min(after, 5)] += 1
                changing[kept] = ngrams[ngram, SUFFIX]
                # A suffix's adjusted count changes only when a longer n-gram appears or disappears.
                kept += (history != ROOT) & ((not adjusted) | (before == 0) | (after == 0))
            pending = kept
