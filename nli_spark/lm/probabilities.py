"""From counts to probabilities and back-off weights, by the formulas in `smoothing`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from nli_spark.lm.counts import Counts, Integers, Level, Mask, Windows, Words
from nli_spark.lm.hash_table import ABSENT, find_slot, pair_key, slots_of
from nli_spark.lm.smoothing import Floats, ModelSpec, back_off, discounted, spare_mass
from nli_spark.lm.symbols import END_ID, START_ID, UNKNOWN_ID


@dataclass(frozen=True)
class Weights:
    """The back-off weights of some contexts of one length."""

    contexts: Windows
    values: Floats

    def take(self, places: Integers) -> "Weights":
        return Weights(self.contexts[:, places], self.values[places])


@dataclass(frozen=True)
class Estimate:
    """One level of a model."""

    probabilities: Floats  # by rank
    kept: Mask  # by rank: not pruned
    weights: Weights  # of the contexts that its n-grams continue


def counts_of_counts(adjusted: Integers) -> Integers:
    """How many n-grams have an adjusted count of 1, 2, 3 and 4."""
    return np.array([np.count_nonzero(adjusted == count) for count in range(1, 5)])


def estimate_levels(
    counts: Counts, spec: ModelSpec, discounts: Floats, given: Sequence[tuple[Mask, Floats]] = ()
) -> Iterator[Estimate]:
    """Each level in turn, from the unigrams up. `discounts` is orders x 4.

    A shard has only some of the n-grams that continue a split context, and cannot estimate those. `given`
    says for each level which they are, and has their probabilities. Such a context gets no weight.
    """
    formula, interpolated, adjusted = spec.method
    # The number of each n-gram's context, and for each number an n-gram that has it.
    context, examples = np.zeros(len(counts.levels[0]), np.int64), np.zeros(1, np.int64)
    probabilities = np.empty(0)
    for depth, level in enumerate(counts.levels):
        kept = level.occurrences > spec.threshold(depth + 1)
        if depth == 0:
            kept |= level.first_word <= END_ID
        else:
            context, examples = _number_contexts(context, level.suffix, level.first_word)
        used = level.adjusted if adjusted else level.occurrences
        shares, weights = discount_counts(formula, discounts[depth], used, kept, context, len(examples))
        if depth == 0:
            probabilities = shares if given else _unigrams(level, shares, weights[0], kept, interpolated)
        elif interpolated:
            probabilities = shares + weights.take(context) * probabilities.take(level.suffix)
        else:
            seen_below = np.bincount(context, probabilities[level.suffix] * kept, len(examples)).astype(float)
            scales, weights = _back_offs(weights, seen_below)
            probabilities = shares * scales[context]
        if given:
            is_shared, known = given[depth]
            probabilities[is_shared] = known
            is_whole = ~is_shared[examples]
            examples, weights = examples[is_whole], weights[is_whole]
        yield Estimate(probabilities, kept, Weights(counts.ngrams(depth, examples)[1:], weights))


@njit(cache=True, nogil=True, error_model="numpy")
def discount_counts(
    formula: int, discounts: Floats, counts: Integers, kept: Mask, context: Integers, contexts: int
) -> tuple[Floats, Floats]:
    """Each n-gram's own share, and each context's spare mass, which includes the shares of pruned n-grams.

    `context` says which of the `contexts` each n-gram continues.
    """
    total, types, taken = np.zeros(contexts), np.zeros(contexts), np.zeros(contexts)
    for ngram in range(len(counts)):
        own, count = np.uint64(context[ngram]), counts[ngram]
        total[own] += count
        types[own] += count > 0
        taken[own] += discounts[np.uint64(min(count, 3))]
    shares, spare = np.empty(len(counts)), np.empty(contexts)
    for number in range(contexts):
        spare[number] = spare_mass(formula, total[number], types[number], taken[number])
    for ngram in range(len(counts)):
        own, count = np.uint64(context[ngram]), counts[ngram]
        discount = discounts[np.uint64(min(count, 3))]
        shares[ngram] = discounted(formula, count, total[own], types[own], discount)
        if not kept[ngram]:
            spare[own] += shares[ngram]
    return shares, spare


def _unigrams(level: Level, shares: Floats, spare: float, kept: Mask, interpolated: bool) -> Floats:
    is_start = level.first_word == START_ID
    is_unseen = (level.occurrences == 0) | (level.first_word == UNKNOWN_ID)
    gets_spare = (kept if interpolated else is_unseen) & ~is_start
    # <s> is never predicted, and lmplz writes it with a log-probability of 0.
    return np.where(is_start, 1.0, shares + gets_spare * spare / np.count_nonzero(gets_spare))


@njit(cache=True, nogil=True)
def _number_contexts(below: Integers, suffix: Integers, first_word: Words) -> tuple[Integers, Integers]:
    """A number for each n-gram's context, and for each number the rank of an n-gram that has it.

    A context is the n-gram's first word and then its suffix's context, whose number is in `below`.
    """
    numbers, examples, keys = np.empty_like(suffix), np.empty_like(suffix), np.empty_like(suffix)
    slots, size = slots_of(keys[:0], len(suffix)), 0
    for rank in range(len(suffix)):
        key = pair_key(below[np.uint64(suffix[rank])], first_word[rank])
        slot = find_slot(slots, keys, key)
        if slots[slot] == ABSENT:
            slots[slot], keys[size], examples[size] = size, key, rank
            size += 1
        numbers[rank] = slots[slot]
    return numbers, examples[:size]


@njit(cache=True, nogil=True)
def _back_offs(spare: Floats, seen_below: Floats) -> tuple[Floats, Floats]:
    scales, weights = np.empty_like(spare), np.empty_like(spare)
    for context in range(len(spare)):
        scales[context], weights[context] = back_off(spare[context], seen_below[context])
    return scales, weights
