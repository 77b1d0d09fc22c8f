"""The counts of one model, kept so that texts can be added to it and taken out again."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.leave_one_out.index import ROOT, NgramIndex

# The columns of `by_ngram`: its own count, then as a context its total and how many followers have a count
# of 1, of 2, and of 3 or more.
COUNT, TOTAL, ONES, TWOS, MORE = range(5)


class Counts(NamedTuple):
    by_ngram: NDArray[np.int32]
    of_counts: NDArray[np.int64]  # [n, k]: how many n-grams have the count k, for k from 1 to 4
    adjusted: bool  # Kneser-Ney's: an n-gram inside longer ones counts the distinct symbols to its left

    @classmethod
    def empty(cls, ngrams: int, order: int, adjusted: bool) -> Self:
        return cls(np.zeros((ngrams, 5), dtype=np.int32), np.zeros((order + 1, 6), dtype=np.int64), adjusted)


@njit(cache=True)
def change_counts(index: NgramIndex, counts: Counts, rows: NDArray[np.int64], step: int) -> None:
    """Add the texts of `rows` with a `step` of 1, or take them out with -1."""
    offsets, _, longest, suffix, context, length = index
    by_ngram, of_counts, adjusted = counts
    for row in rows:
        for ngram in longest[offsets[row] : offsets[row + 1]]:
            while ngram != ROOT:
                before = by_ngram[ngram, COUNT]
                after = before + step
                by_ngram[ngram, COUNT] = after
                history = context[ngram]
                by_ngram[history, TOTAL] += step
                if min(before, after) <= 4:
                    of_counts[length[ngram], before] -= 1
                    of_counts[length[ngram], after] += 1
                    if before > 0:
                        by_ngram[history, TOTAL + min(before, 3)] -= 1
                    if after > 0:
                        by_ngram[history, TOTAL + min(after, 3)] += 1
                # A suffix's adjusted count changes only when a longer n-gram appears or disappears.
                if adjusted and before > 0 and after > 0:
                    break
                ngram = suffix[ngram]
