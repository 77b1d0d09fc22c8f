"""Probabilities straight from counts.

The loops run over flat lists of n-grams and not along each chain of suffixes. Their reads then do not wait
for each other, which is several times faster once the counts outgrow the processor's cache.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.leave_one_out.counts import (
    CONTEXT,
    COUNT,
    LENGTH,
    MORE,
    ONES,
    SUFFIX,
    TOTAL,
    TWOS,
    Counts,
    change_counts,
)
from nli_spark.lm.leave_one_out.formulas import discounted, discounts, spare_mass
from nli_spark.lm.leave_one_out.index import ROOT, Ints
from nli_spark.lm.smoothing import NO_MASS

_IMPOSSIBLE = 1e-99  # as ARPA files write a probability of 0
_WEIGHT, _SCALE, _ROUND = range(3)

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


class Estimator(NamedTuple):
    formula: int
    adjusted: bool
    interpolated: bool
    # The rest is for the back-off forms, and is by context.
    back_offs: (
        Floats  # its weight and its scale, as `smoothing.back_off` has them, and the round they are for
    )
    followers: Ints  # context c has the n-grams followers[follower_bounds[c] : follower_bounds[c + 1]]
    follower_bounds: Ints


class Rounds(NamedTuple):
    """Each round takes some texts out of the model, scores some, and puts the former back.

    The last round takes out nothing.
    """

    left_out: Rows
    left_out_bounds: Rows
    scored: Rows
    scored_bounds: Rows
    starts: Rows  # for each of `scored`, where its positions begin in the result


@njit(cache=True)
def score_rounds(
    counts: Counts, estimator: Estimator, rounds: Rounds, probabilities: Floats, unknown: NDArray[np.bool_]
) -> None:
    """Fill `probabilities` and `unknown`."""
    offsets, unigram, longest, ngrams, of_counts = counts
    last = len(rounds.scored_bounds) - 1
    for turn in range(1, last + 1):
        left_out = rounds.left_out[rounds.left_out_bounds[turn - 1] : rounds.left_out_bounds[turn]]
        first, end = rounds.scored_bounds[turn - 1], rounds.scored_bounds[turn]
        change_counts(counts, estimator.adjusted, left_out, np.int32(-1))
        for number in range(first, end):
            start, stop = offsets[rounds.scored[number]], offsets[rounds.scored[number] + 1]
            if turn < last:
                listed = _with_suffixes(longest[start:stop], ngrams, len(of_counts) - 1)
                found = _probabilities(ngrams, of_counts, estimator, listed, stop - start, turn)
            elif number == first:  # Most texts come in this round, so it does every n-gram once.
                found = _probabilities(ngrams, of_counts, estimator, longest[:0], 0, turn)
            target = rounds.starts[number] - start
            for position in range(start, stop):
                place = len(found) - stop + position if turn < last else longest[position]
                probabilities[target + position] = found[place]
                unknown[target + position] = ngrams[unigram[position], COUNT] == 0
        change_counts(counts, estimator.adjusted, left_out, np.int32(1))


@njit(cache=True)
def _with_suffixes(longest: Ints, ngrams: Ints, order: int) -> Ints:
    """A list that ends with `longest`, and has each n-gram's suffix `len(longest)` places before it."""
    width = len(longest)
    listed = np.empty(order * width + 1, dtype=np.int32)
    listed[0] = ROOT
    for back in range(1, len(listed)):
        listed[-back] = longest[-back] if back <= width else ngrams[listed[width - back], SUFFIX]
    return listed


@njit(cache=True, error_model="numpy")
def _probabilities(
    ngrams: Ints, of_counts: NDArray[np.int64], estimator: Estimator, listed: Ints, width: int, turn: int
) -> Floats:
    """p(last symbol | context) for the list of `_with_suffixes`, or for every n-gram if `listed` is empty."""
    formula, _, interpolated, back_offs, followers, bounds = estimator
    discount = np.zeros((len(of_counts), 4))  # [n, count]
    for n in range(1, len(of_counts)):
        discount[n, 1], discount[n, 2], discount[n, 3] = discounts(formula, interpolated, of_counts[n])
    every = len(listed) == 0
    found = np.empty(len(ngrams) if every else len(listed))
    # Unigrams mix with a uniform distribution over the words and <unk>, or leave their spare mass to <unk>.
    words = _types(ngrams, ROOT)
    found[0] = _IMPOSSIBLE if words == 0 else 1 / (words + 1) if interpolated else 1.0
    for place in range(1, len(found)):
        ngram = place if every else listed[place]
        shorter = found[ngrams[ngram, SUFFIX] if every else max(place - width, 0)]
        history, n, count = ngrams[ngram, CONTEXT], ngrams[ngram, LENGTH], ngrams[ngram, COUNT]
        total = float(ngrams[history, TOTAL])
        if total == 0 or ngram == ROOT:
            found[place] = shorter
            continue
        ones, twos, more = ngrams[history, ONES], ngrams[history, TWOS], ngrams[history, MORE]
        types = float(ones + twos + more)
        own = discounted(formula, count, total, types, discount[n, min(count, 3)])
        taken = discount[n, 1] * ones + discount[n, 2] * twos + discount[n, 3] * more
        spare = spare_mass(formula, total, types, taken)
        if interpolated:
            found[place] = own + spare * shorter
            continue
        if back_offs[history, _ROUND] != turn:
            left_below = 1.0
            if history != ROOT:
                lower = ngrams[history, SUFFIX]
                total, types = float(ngrams[lower, TOTAL]), _types(ngrams, lower)
                for follower in range(bounds[history], bounds[history + 1]):
                    if ngrams[followers[follower], COUNT]:
                        seen = ngrams[ngrams[followers[follower], SUFFIX], COUNT]
                        share = discounted(formula, seen, total, types, discount[n - 1, min(seen, 3)])
                        left_below -= share * back_offs[lower, _SCALE]
            exhausted = left_below < NO_MASS
            back_offs[history, _WEIGHT] = 1.0 if exhausted else spare / left_below
            back_offs[history, _SCALE] = 1 / (1 - spare) if exhausted else 1.0
            back_offs[history, _ROUND] = turn
        found[place] = own * back_offs[history, _SCALE] if count else back_offs[history, _WEIGHT] * shorter
    return found


@njit(cache=True)
def _types(ngrams: Ints, history: int) -> float:
    return float(ngrams[history, ONES] + ngrams[history, TWOS] + ngrams[history, MORE])
