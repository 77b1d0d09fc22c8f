"""From counts to probabilities and back-off weights, by the formulas in `smoothing`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nli_spark.lm import smoothing
from nli_spark.lm.counts import Counts, Integers, Level, group
from nli_spark.lm.smoothing import Floats
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.vocabulary import END_ID, START_ID, UNKNOWN_ID, Windows

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Estimate:
    """One level of a model."""

    probabilities: Floats
    kept: Mask  # not pruned
    examples: Integers  # for each context, the rank of an n-gram that continues it
    weights: Floats  # for each context


@dataclass(frozen=True)
class Weights:
    """The back-off weights of some contexts of one length."""

    contexts: Windows
    values: Floats

    def select(self, chosen: NDArray) -> "Weights":
        return Weights(self.contexts[:, chosen], self.values[chosen])


def counts_of_counts(adjusted: Integers) -> Integers:
    """How many n-grams have an adjusted count of 1, 2, 3 and 4."""
    return np.bincount(np.minimum(adjusted, 5), minlength=6)[1:5]


def estimate_levels(
    counts: Counts, spec: ModelSpec, discounts: Floats, given: Sequence[tuple[Integers, Floats]] = ()
) -> Iterator[Estimate]:
    """Each level in turn, from the unigrams up. `discounts` has a row for each.

    `given` has, for each level, the ranks and probabilities of the n-grams whose contexts are only partly in
    `counts`, as every unigram's is. The weights of those contexts mean nothing.
    """
    context, examples = np.zeros(len(counts.levels[0]), np.int64), np.zeros(1, np.int64)
    probabilities = np.empty(0)
    for depth, level in enumerate(counts.levels):
        if depth:
            context, examples = group(context[level.suffix] * counts.vocabulary_size + level.first)
        own, weights, kept = discount(level, depth, context, len(examples), spec, discounts)
        if depth == 0:
            probabilities = own if given else _unigrams(level, own, weights[0], kept, spec)
        elif smoothing.is_interpolated(spec.smoothing):
            probabilities = own + weights[context] * probabilities[level.suffix]
        else:
            seen_below = np.bincount(context, probabilities[level.suffix] * kept, len(examples))
            scale, weights = smoothing.back_off(weights, seen_below)
            probabilities = own * scale[context]
        if given:
            ranks, known = given[depth]
            probabilities[ranks] = known
        yield Estimate(probabilities, kept, examples, weights)


def discount(
    level: Level, depth: int, context: Integers, contexts: int, spec: ModelSpec, discounts: Floats
) -> tuple[Floats, Floats, Mask]:
    """Each n-gram's own share, each context's spare mass, and which n-grams survive pruning."""
    counts = level.adjusted if smoothing.uses_adjusted_counts(spec.smoothing) else level.occurrences
    taken = np.append(0.0, discounts[depth]).take(counts, mode="clip")
    total = np.bincount(context, counts, contexts)
    types = np.bincount(context, counts > 0, contexts)
    own = smoothing.discounted(spec.smoothing, counts, total[context], types[context], taken)
    spare = smoothing.spare_mass(spec.smoothing, total, types, np.bincount(context, taken, contexts))
    kept = level.occurrences > spec.threshold(depth + 1)
    if depth == 0:
        kept |= level.first <= END_ID
    if spec.threshold(depth + 1):
        spare += np.bincount(context[~kept], own[~kept], contexts)
    return own, spare, kept


def context_weights(counts: Counts, depth: int, estimate: Estimate, chosen: NDArray | slice) -> Weights:
    """The weights of the chosen contexts of one level, with their words."""
    return Weights(counts.ngrams(depth, estimate.examples[chosen])[1:], estimate.weights[chosen])


def _unigrams(level: Level, own: Floats, spare: float, kept: Mask, spec: ModelSpec) -> Floats:
    if smoothing.is_interpolated(spec.smoothing):
        probabilities = own + spare / np.count_nonzero(kept & (level.first != START_ID))
    else:
        probabilities = own + spare * (level.first == UNKNOWN_ID)
    # <s> is never predicted, and lmplz writes it with a log-probability of 0.
    return np.where(level.first == START_ID, 1.0, probabilities)
