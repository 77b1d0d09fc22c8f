"""Probabilities straight from counts, worked out only for the n-grams that the scored texts reach."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.leave_one_out.counts import COUNT, MORE, ONES, TOTAL, TWOS, Counts, change_counts
from nli_spark.lm.leave_one_out.formulas import discounted, discounts, spare_mass
from nli_spark.lm.leave_one_out.index import ROOT, Ints, NgramIndex
from nli_spark.lm.smoothing import NO_MASS

_IMPOSSIBLE = 1e-99  # as ARPA files write a probability of 0

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


class Estimator(NamedTuple):
    """A smoothing method, and what it has worked out for the present counts. A 0 is not yet known."""

    formula: int
    interpolated: bool
    probability: Floats  # by n-gram
    # The rest is for the back-off forms, and is by context.
    backoff: Floats
    scale: Floats  # of the discounted probabilities: 1, unless the context is renormalised
    followers: Ints  # context c has the n-grams followers[follower_bounds[c] : follower_bounds[c + 1]]
    follower_bounds: Ints


class Rounds(NamedTuple):
    """Each round takes some texts out of the model, scores some, and puts the former back."""

    left_out: Rows
    left_out_bounds: Rows
    scored: Rows
    scored_bounds: Rows
    starts: Rows  # for each of `scored`, where its positions begin in the result


@njit(cache=True)
def score_rounds(
    index: NgramIndex,
    counts: Counts,
    estimator: Estimator,
    rounds: Rounds,
    probabilities: Floats,
    unknown: NDArray[np.bool_],
) -> None:
    """Fill `probabilities` and `unknown`."""
    last = len(rounds.scored_bounds) - 2
    for turn in range(last + 1):
        left_out = rounds.left_out[rounds.left_out_bounds[turn] : rounds.left_out_bounds[turn + 1]]
        span = slice(rounds.scored_bounds[turn], rounds.scored_bounds[turn + 1])
        change_counts(index, counts, left_out, -1)
        _score(index, counts, estimator, rounds.scored[span], rounds.starts[span], probabilities, unknown)
        if turn < last:
            _forget(index, estimator, rounds.scored[span])
            change_counts(index, counts, left_out, 1)


@njit(cache=True, error_model="numpy")
def _score(
    index: NgramIndex,
    counts: Counts,
    estimator: Estimator,
    rows: Rows,
    starts: Rows,
    probabilities: Floats,
    unknown: NDArray[np.bool_],
) -> None:
    offsets, unigram, longest, suffix, context, length = index
    by_ngram, of_counts, _ = counts
    formula, interpolated, known, backoff, scale, _, _ = estimator
    discount = np.zeros((len(of_counts), 4))  # [n, count]
    for n in range(1, len(of_counts)):
        discount[n, 1], discount[n, 2], discount[n, 3] = discounts(formula, interpolated, of_counts[n])
    # Unigrams mix with a uniform distribution over the words and <unk>, or leave their spare mass to <unk>.
    words = by_ngram[ROOT, ONES] + by_ngram[ROOT, TWOS] + by_ngram[ROOT, MORE]
    known[ROOT] = _IMPOSSIBLE if words == 0 else 1 / (words + 1) if interpolated else 1.0
    pending = np.empty(len(of_counts), dtype=np.int32)
    for turn, row in enumerate(rows):
        shift = starts[turn] - offsets[row]
        for position in range(offsets[row], offsets[row + 1]):
            ngram, depth = longest[position], 0
            while known[ngram] == 0:
                pending[depth] = ngram
                ngram, depth = suffix[ngram], depth + 1
            probability = known[ngram]
            for step in range(depth - 1, -1, -1):
                ngram = pending[step]
                history = context[ngram]
                total = float(by_ngram[history, TOTAL])
                if total > 0:
                    n, count = length[ngram], by_ngram[ngram, COUNT]
                    ones, twos, more = (
                        by_ngram[history, ONES],
                        by_ngram[history, TWOS],
                        by_ngram[history, MORE],
                    )
                    types = float(ones + twos + more)
                    own = discounted(formula, count, total, types, discount[n, min(count, 3)])
                    taken = discount[n, 1] * ones + discount[n, 2] * twos + discount[n, 3] * more
                    weight = spare_mass(formula, total, types, taken)
                    if interpolated:
                        probability = own + weight * probability
                    else:
                        if scale[history] == 0:
                            _normalise(index, by_ngram, estimator, discount[n - 1], history, weight)
                        probability = own * scale[history] if count else backoff[history] * probability
                known[ngram] = probability
            probabilities[position + shift] = probability
            unknown[position + shift] = by_ngram[unigram[position], COUNT] == 0


@njit(cache=True, error_model="numpy")
def _normalise(
    index: NgramIndex,
    by_ngram: Ints,
    estimator: Estimator,
    shorter_discount: Floats,
    history: int,
    spare: float,
) -> None:
    """Find a context's back-off weight. The shorter context must have its own already."""
    formula, _, _, backoff, scale, followers, bounds = estimator
    suffix = index.suffix
    shorter_mass = 1.0
    if history != ROOT:
        shorter = suffix[history]
        total = float(by_ngram[shorter, TOTAL])
        types = float(by_ngram[shorter, ONES] + by_ngram[shorter, TWOS] + by_ngram[shorter, MORE])
        for ngram in followers[bounds[history] : bounds[history + 1]]:
            if by_ngram[ngram, COUNT]:
                count = by_ngram[suffix[ngram], COUNT]
                own = discounted(formula, count, total, types, shorter_discount[min(count, 3)])
                shorter_mass -= own * scale[shorter]
    if shorter_mass >= NO_MASS:
        backoff[history], scale[history] = spare / shorter_mass, 1.0
    else:
        backoff[history], scale[history] = 1.0, 1 / (1 - spare)


@njit(cache=True)
def _forget(index: NgramIndex, estimator: Estimator, rows: Rows) -> None:
    """Clear all that scoring `rows` worked out."""
    offsets, _, longest, suffix, context, _ = index
    _, interpolated, known, _, scale, _, _ = estimator
    known[ROOT] = 0
    for row in rows:
        for ngram in longest[offsets[row] : offsets[row + 1]]:
            while known[ngram] != 0:
                known[ngram] = 0
                if not interpolated:
                    scale[context[ngram]] = 0
                ngram = suffix[ngram]
