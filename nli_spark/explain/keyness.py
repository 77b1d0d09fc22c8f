"""How much more or less one set of writers uses each pattern than another, on the same prompts.

Keyness is the square of a score test's z. Its numerator is the uses observed less those expected, prompt
by prompt, as in Mantel and Haenszel's test. Its variance takes the writer as the unit, and not the word.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import summed_by
from nli_spark.systems.interface import Rows

Floats = NDArray[np.float64]

LEAST_KEYNESS = 6.63  # p < 0.01 for one pattern
FIRM_KEYNESS = 15.13  # p < 0.0001
LEAST_WRITERS = 5


@dataclass(frozen=True)
class Sides:
    """The essays of a comparison. Each array has an entry for each of them."""

    rows: Rows
    is_own: NDArray[np.bool_]  # or else it is of the reference
    words: Floats
    writers: Rows
    prompts: Rows

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def count_writers(self, own: bool) -> int:
        return len(np.unique(self.writers[self.is_own == own]))

    def own_shares(self) -> Floats:
        """For each essay, the own side's share of the words that were written on its prompt."""
        own, both = (np.bincount(self.prompts, words) for words in (self.words * self.is_own, self.words))
        return own[self.prompts] / both[self.prompts]

    def on_shared_prompts(self) -> Self:
        shares = self.own_shares()
        return self.take((shares > 0) & (shares < 1))


def compare(uses: sparse.csr_matrix, sides: Sides) -> pd.DataFrame:
    """A row for each pattern that tells the sides apart. `uses` has a row for each essay of the corpus."""
    uses, shares = uses[sides.rows], sides.own_shares()
    leaning, balance = sides.is_own - shares, shares * (1 - shares)
    excess, if_independent = leaning @ uses, balance @ uses
    # The other two variances can only lower the keyness, and cost more.
    patterns = np.flatnonzero(excess**2 > LEAST_KEYNESS * if_independent)
    uses = uses[:, patterns]
    # The first takes each side's writers to vary in their own way, and the second takes all to vary alike.
    between_writers = [_variance_between_writers(uses, sides, weights) for weights in (leaning, balance**0.5)]
    variance = np.max([if_independent[patterns], *between_writers], axis=0)
    own, other = (sides.is_own * (1 - shares)) @ uses, (~sides.is_own * shares) @ uses
    found = {
        "pattern": patterns,
        "keyness": excess[patterns] ** 2 / variance,
        "ratio": _ratio(own, other),
        "uses": sides.is_own @ uses,
        "writers": _users(uses[sides.is_own], sides.writers[sides.is_own]),
        "reference_uses": ~sides.is_own @ uses,
        "reference_writers": _users(uses[~sides.is_own], sides.writers[~sides.is_own]),
    }
    return _telling(pd.DataFrame(found), excess[patterns])


def compare_with_background(
    uses: sparse.csr_matrix, own: Sides, background: Floats, background_words: int
) -> pd.DataFrame:
    """The same against general text, which has no prompts and no writers. NaN marks what it lacks."""
    uses, words = uses[own.rows], own.words.sum()
    totals, share = np.ones(len(own.rows)) @ uses, words / (words + background_words)
    rates = (totals + background) / (words + background_words)
    excess = totals - words * rates
    by_writer = summed_by(own.writers, uses, own.writers.max() + 1)
    lengths = np.bincount(own.writers, own.words)
    squares = _column_sums(by_writer.power(2)) - 2 * rates * (lengths @ by_writer)
    squares += rates**2 * (lengths @ lengths)
    variance = np.maximum(share * (1 - share) * (totals + background), (1 - share) ** 2 * squares)
    found = {
        "pattern": np.arange(len(totals)),
        "keyness": _ratio(excess**2, variance),
        "ratio": _ratio(totals / words, background / background_words),
        "uses": totals,
        "writers": _users(uses, own.writers),
        "reference_uses": background,
        "reference_writers": np.nan,
    }
    return _telling(pd.DataFrame(found), excess)


def _variance_between_writers(uses: sparse.csr_matrix, sides: Sides, weights: Floats) -> Floats:
    """The sum over writers of (observed - expected)², where each essay's part has its weight.

    The square is multiplied out, since a table of every writer's expected uses would be dense.
    """
    writers, prompts = sides.writers.max() + 1, sides.prompts.max() + 1
    prompt_words = np.bincount(sides.prompts, sides.words).clip(min=1)
    rates = sparse.diags(1 / prompt_words) @ summed_by(sides.prompts, uses, prompts)
    observed = summed_by(sides.writers, sparse.diags(weights) @ uses, writers)
    lengths = sparse.csr_matrix((weights * sides.words, (sides.prompts, sides.writers)), (prompts, writers))
    with_expected = rates.multiply(lengths @ lengths.T @ rates - 2 * lengths @ observed)
    return _column_sums(observed.power(2)) + _column_sums(with_expected)


def _telling(found: pd.DataFrame, excess: Floats) -> pd.DataFrame:
    found["direction"] = np.where(excess > 0, "overused", "underused")
    too_few = np.where(excess > 0, found["writers"], found["reference_writers"]) < LEAST_WRITERS
    return found[(found["keyness"] >= LEAST_KEYNESS) & ~too_few]


def _users(uses: sparse.csr_matrix, writers: Rows) -> Rows:
    return summed_by(writers, uses, writers.max() + 1).getnnz(axis=0)


def _column_sums(matrix: sparse.csr_matrix) -> Floats:
    return np.asarray(matrix.sum(axis=0), dtype=np.float64).ravel()


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)
