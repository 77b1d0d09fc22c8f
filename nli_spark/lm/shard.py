"""The arithmetic of a model in shards, as plain functions. `routing` explains shards and shared n-grams.

A shard estimates its own n-grams. The shared ones are added up and estimated in one place, and their
probabilities come back to the shards, which interpolate with them.

An n-gram's line also holds its back-off weight. That depends on the n-grams that continue it, which are in
another shard: that of its last word. There are three ways to it:

- In an interpolated model the weight needs only their counts. So each window carries the word after it, and
  a shard counts the continuations of its own n-grams too.
- In a back-off model the weight needs their probabilities, so the other shard sends it.
- The line of a shared n-gram is written by whoever estimates its continuations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.lm.arpa import Lines
from nli_spark.lm.counts import (
    Integers,
    Mask,
    NgramIndex,
    PartialCounts,
    Windows,
    count,
    padded_text,
    windows_at,
)
from nli_spark.lm.line_writer import LineWriter
from nli_spark.lm.probabilities import Estimate, counts_of_counts, discount_counts, estimate_levels
from nli_spark.lm.routing import Router, by_shard
from nli_spark.lm.smoothing import Floats, ModelSpec, discounts
from nli_spark.lm.symbols import END_ID, START_ID, UNKNOWN_ID, Frequencies, Sentences, Vocabulary

_WINDOWS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Weights:
    """The back-off weights of some contexts of one length."""

    contexts: Windows
    values: Floats


# What a shard receives: its windows, counts of shared n-grams to pass on, or weights from other shards.
Message = Windows | PartialCounts | Weights


@dataclass(frozen=True)
class ShardCounts:
    """What some shards contribute to the shared n-grams and to the discounts."""

    shared: PartialCounts
    counts_of_counts: Integers  # orders x 4, of their own n-grams

    @staticmethod
    def merge(parts: Sequence["ShardCounts"]) -> "ShardCounts":
        shared = count(PartialCounts.join([part.shared for part in parts])).partial()
        return ShardCounts(shared, np.sum([part.counts_of_counts for part in parts], axis=0))


@dataclass(frozen=True)
class SharedNgrams:
    """Their estimate, which every shard needs. The lists have an entry for each level."""

    discounts: Floats  # orders x 4
    fell_back: Mask  # by order: whether its counts gave no usable discounts
    index: NgramIndex
    probabilities: list[Floats]
    kept: list[Mask]


def choose_vocabulary(frequencies: Frequencies, spec: ModelSpec) -> Vocabulary:
    if isinstance(spec.vocabulary, tuple):
        return Vocabulary(pa.array(spec.vocabulary, pa.large_string()))
    return Vocabulary(frequencies.ranked()[: spec.vocabulary])


def estimate_shared(
    found: ShardCounts, vocabulary: Vocabulary, spec: ModelSpec
) -> tuple[SharedNgrams, Iterator[Lines]]:
    """The shared n-grams' estimate, and the lines of those that no shard continues."""
    # Every word needs a unigram, also <s>, <unk> and any other that the text lacks.
    unigrams, zeros = (
        np.zeros((spec.order, len(vocabulary) - 1), np.uint32),
        np.zeros(len(vocabulary) - 1, int),
    )
    unigrams[0] = np.arange(UNKNOWN_ID, len(vocabulary))
    counts = count(PartialCounts.join([found.shared, PartialCounts(unigrams, zeros, zeros)]))
    of_shared = np.array([counts_of_counts(level.adjusted) for level in counts.levels])
    taken, fell_back = discounts(spec.method, of_shared + found.counts_of_counts)
    estimates, index = list(estimate_levels(counts, spec, taken)), counts.index()

    def lines() -> Iterator[Lines]:
        writer = LineWriter(vocabulary)
        for depth, (level, estimate) in enumerate(zip(counts.levels, estimates, strict=True)):
            chosen, weights = estimate.kept, None
            if depth + 1 < spec.order:
                last_word, above = counts.windows[0][level.window], estimates[depth + 1]
                is_no_context = (last_word == END_ID) | ((level.occurrences == 0) & (last_word != START_ID))
                weights = np.where(is_no_context, 1.0, np.nan)
                weights[index.find(counts.ngrams(depth + 1, above.examples)[1:])] = above.weights
                chosen = estimate.kept & ~np.isnan(weights)
                weights = weights[chosen]
            yield from writer.lines(counts.ngrams(depth, chosen), estimate.probabilities[chosen], weights)

    probabilities, kept = [level.probabilities for level in estimates], [level.kept for level in estimates]
    return SharedNgrams(taken, fell_back, index, probabilities, kept), lines()


@dataclass(frozen=True)
class Plan:
    """All that the tasks know of a model before they count."""

    spec: ModelSpec
    vocabulary: Vocabulary
    router: Router

    def distribute(self, sentences: Sentences, relay: int) -> Iterator[tuple[int, Message]]:
        """Each shard with its windows. In an interpolated model, their first row is the word after each.

        A window that is itself a shared n-gram belongs to no shard. Those are counted here, and their counts
        reach the driver through the shard `relay`.
        """
        order, ahead = self.spec.order, int(self.spec.method.interpolated)
        text, places = padded_text(sentences, self.vocabulary.ids(sentences.symbols), order)
        for start in range(0, len(places), _WINDOWS_AT_ONCE):
            block = places[start : start + _WINDOWS_AT_ONCE]
            for shard, own in by_shard(self.router.route_text(text, block, order), block):
                if shard < self.router.shards:
                    yield shard, windows_at(text, own + ahead, order + ahead)
                else:
                    yield relay, count(windows_at(text, own, order)).partial()


class Shard:
    """The counted windows of one shard. Each pass counts them anew, so that none stays in memory."""

    def __init__(self, plan: Plan, messages: Sequence[Message]) -> None:
        self._spec, self._router, self._vocabulary = plan.spec, plan.router, plan.vocabulary
        self._messages = messages
        empty = np.empty((plan.spec.order + plan.spec.method.interpolated, 0), np.uint32)
        self._windows = np.concatenate([empty, *(m for m in messages if isinstance(m, np.ndarray))], axis=1)
        self._counts = count(self._windows[-plan.spec.order :])
        self._is_shared: list[Mask] = [np.ones(len(self._counts.levels[0]), bool)]
        for depth, level in enumerate(self._counts.levels[1:], 1):
            # Only an n-gram whose suffix is shared can be.
            is_shared = self._is_shared[-1].take(level.suffix)
            candidates = np.flatnonzero(is_shared)
            is_shared[candidates] = plan.router.are_shared(self._counts.ngrams(depth, candidates))
            self._is_shared.append(is_shared)

    def counts(self) -> ShardCounts:
        relayed = [message for message in self._messages if isinstance(message, PartialCounts)]
        levels = zip(self._counts.levels, self._is_shared, strict=True)
        return ShardCounts(
            PartialCounts.join([self._counts.partial(self._is_shared), *relayed]),
            np.array([counts_of_counts(level.adjusted * ~is_shared) for level, is_shared in levels]),
        )

    def weights_to_send(self, shared: SharedNgrams) -> Iterator[tuple[int, Message]]:
        """For a back-off model: the weights of this shard's contexts, each for the shard with its line."""
        for depth, estimate in self._estimates(shared):
            weights = self._context_weights(depth, estimate)
            for shard, own in by_shard(self._router.route(weights.contexts), np.arange(len(weights.values))):
                if shard < self._router.shards:
                    yield shard, Weights(weights.contexts[:, own], weights.values[own])

    def lines(self, shared: SharedNgrams) -> Iterator[Lines]:
        """The lines of this shard's own n-grams, and of the shared ones that they continue."""
        writer = LineWriter(self._vocabulary)
        for depth, estimate in self._estimates(shared):
            ranks, weights = np.flatnonzero(estimate.kept & ~self._is_shared[depth]), None
            if depth + 1 < self._spec.order and self._spec.method.interpolated:
                weights = self._counted_weights(depth, shared.discounts)[ranks]
            elif depth + 1 < self._spec.order:
                weights = self._received_weights(depth)[ranks]
            yield from writer.lines(self._counts.ngrams(depth, ranks), estimate.probabilities[ranks], weights)
            if len(shared.kept[depth - 1]):
                yield from self._shared_lines(depth, estimate, shared, writer)

    def _estimates(self, shared: SharedNgrams) -> Iterator[tuple[int, Estimate]]:
        """Each level above the unigrams, with its depth."""
        if self._windows.size == 0:
            return
        given = []
        for depth, is_shared in enumerate(self._is_shared):
            ranks = np.flatnonzero(is_shared)
            among_shared = shared.index.find(self._counts.ngrams(depth, ranks))
            given.append((ranks, shared.probabilities[depth][among_shared]))
        estimates = estimate_levels(self._counts, self._spec, shared.discounts, given)
        next(estimates)
        yield from enumerate(estimates, 1)

    def _context_weights(self, depth: int, estimate: Estimate) -> Weights:
        """Of the contexts of one level that are not split, and so have all their n-grams here."""
        whole = ~self._is_shared[depth][estimate.examples]
        return Weights(self._counts.ngrams(depth, estimate.examples[whole])[1:], estimate.weights[whole])

    def _shared_lines(
        self, depth: int, estimate: Estimate, shared: SharedNgrams, writer: LineWriter
    ) -> Iterator[Lines]:
        """The lines of those of a level's contexts that are shared n-grams."""
        weights = self._context_weights(depth, estimate)
        chosen = np.flatnonzero(self._router.are_shared(weights.contexts))
        ranks = shared.index.find(weights.contexts[:, chosen])
        kept = shared.kept[depth - 1][ranks]
        probabilities = shared.probabilities[depth - 1][ranks[kept]]
        return writer.lines(weights.contexts[:, chosen[kept]], probabilities, weights.values[chosen[kept]])

    def _counted_weights(self, depth: int, discounts: Floats) -> Floats:
        """The weights of one level's n-grams, from the word after each window. Nothing continues </s>."""
        level, method = self._counts.levels[depth], self._spec.method
        next_words = self._windows[0].take(self._counts.sources)
        context, occurrences, adjusted = self._counts.continuations(depth, next_words)
        used, kept = (
            adjusted if method.adjusted else occurrences,
            occurrences > self._spec.threshold(depth + 2),
        )
        _, weights = discount_counts(method.formula, discounts[depth + 1], used, kept, context, len(level))
        weights[self._counts.windows[0].take(level.window) == END_ID] = 1
        return weights

    def _received_weights(self, depth: int) -> Floats:
        """The same, as the other shards sent them."""
        index, weights = self._counts.index(), np.ones(len(self._counts.levels[depth]))
        for message in self._messages:
            if isinstance(message, Weights) and len(message.contexts) == depth + 1:
                weights[index.find(message.contexts)] = message.values
        return weights
