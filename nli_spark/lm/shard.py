"""The arithmetic of a model in shards. `routing` explains shards and shared n-grams.

A shard estimates its own n-grams. The shared ones are added up and estimated in one place, and their
probabilities come back to the shards, which interpolate with them.

An n-gram's line also holds its back-off weight. That depends on the n-grams that continue it, which are in
another shard: that of its last word. There are three ways to it:

- In an interpolated model the weight needs only their counts. So each window carries the word after it, and
  a shard counts the continuations of its own n-grams too.
- In a back-off model the weight needs their probabilities, so whoever estimates them sends it.
- The line of a shared n-gram is written by whoever estimates its continuations.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nli_spark.errors import InputError
from nli_spark.lm.arpa import Lines
from nli_spark.lm.counts import Integers, NgramIndex, PartialCounts, Windows, count, padded_text, windows_at
from nli_spark.lm.line_writer import LineWriter
from nli_spark.lm.probabilities import Estimate, Weights, counts_of_counts, discount_counts, estimate_levels
from nli_spark.lm.routing import Router, by_shard
from nli_spark.lm.smoothing import Floats, ModelSpec, discounts
from nli_spark.lm.symbols import END_ID, START_ID, UNKNOWN_ID, Sentences, Vocabulary
from nli_spark.progress import log

_WINDOWS_AT_ONCE = 1 << 22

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
    """Their estimate, which every shard needs."""

    discounts: Floats  # orders x 4
    index: NgramIndex
    estimates: list[Estimate]  # by level; their weights are those of the split contexts

    def lines(self, weights: Weights, writer: LineWriter) -> Iterator[Lines]:
        """The lines of these contexts, but for those that are pruned or are no shared n-grams."""
        estimate, ranks = self.estimates[len(weights.contexts) - 1], self.index.find(weights.contexts)
        chosen = np.flatnonzero(ranks >= 0)
        chosen = chosen[estimate.kept[ranks[chosen]]]
        probabilities = estimate.probabilities[ranks[chosen]]
        return writer.lines(weights.contexts[:, chosen], probabilities, weights.values[chosen])


@dataclass(frozen=True)
class Plan:
    """All that the tasks know of a model before they count."""

    name: str
    spec: ModelSpec
    positions: int
    vocabulary: Vocabulary
    router: Router

    def distribute(self, blocks: Iterable[Sentences]) -> Iterator[tuple[int, Message]]:
        """Each shard with its windows. In an interpolated model, their first row is the word after each.

        A window that is itself a shared n-gram belongs to no shard. Those are counted here, and any shard can
        pass on their counts. The words choose which, so that a task which runs again chooses the same.
        """
        order, ahead = self.spec.order, int(self.spec.method.interpolated)
        for sentences in blocks:
            text, places = padded_text(sentences, self.vocabulary.ids(sentences.symbols), order)
            for ends in np.split(places, range(_WINDOWS_AT_ONCE, len(places), _WINDOWS_AT_ONCE)):
                for shard, own in by_shard(self.router.route_text(text, ends, order)).items():
                    if shard < self.router.shards:
                        yield shard, windows_at(text, ends.take(own) + ahead, order + ahead)
                    else:
                        shared = windows_at(text, ends.take(own), order)
                        yield int(shared.sum()) % self.router.shards, count(shared).partial()


def estimate_shared(plan: Plan, found: ShardCounts) -> tuple[SharedNgrams, list[Lines]]:
    """The shared n-grams' estimate, and the lines of those that no shard continues."""
    name, spec, vocabulary = plan.name, plan.spec, plan.vocabulary
    if found.shared.occurrences.sum() != plan.positions:
        raise InputError(f"The text of {name} changed while it was read. Run the job again once it rests.")
    # Every word needs a unigram, also <s>, <unk> and any other that the text lacks.
    unigrams = np.zeros((spec.order, len(vocabulary) - UNKNOWN_ID), np.uint32)
    unigrams[0] = np.arange(UNKNOWN_ID, len(vocabulary))
    never = np.zeros(unigrams.shape[1], np.int64)
    counts = count(PartialCounts.join([found.shared, PartialCounts(unigrams, never, never)]))
    of_shared = np.array([counts_of_counts(level.adjusted) for level in counts.levels])
    taken, fell_back = discounts(spec.method, of_shared + found.counts_of_counts)
    if orders := ", ".join(map(str, np.flatnonzero(fell_back) + 1)):
        log.info("%s: the counts give no discounts at order %s, so fixed ones are used", name, orders)
    estimates = list(estimate_levels(counts, spec, taken))
    shared = SharedNgrams(taken, counts.index(), estimates)
    writer = LineWriter(vocabulary)
    top = estimates[-1]
    lines = list(writer.lines(counts.ngrams(spec.order - 1, top.kept), top.probabilities[top.kept], None))
    for depth, level in enumerate(counts.levels[:-1]):
        last_word = counts.windows[0][level.window]
        is_dead_end = (last_word == END_ID) | ((level.occurrences == 0) & (last_word != START_ID))
        lines += shared.lines(Weights(counts.ngrams(depth, is_dead_end), np.ones(is_dead_end.sum())), writer)
        lines += shared.lines(estimates[depth + 1].weights, writer)
    return shared, lines


class Shard:
    """The counted windows of one shard. Each pass counts them anew, so that none stays in memory."""

    def __init__(self, plan: Plan, messages: Iterable[Message]) -> None:
        self._spec, self._router, self._vocabulary = plan.spec, plan.router, plan.vocabulary
        self._messages = list(messages)
        empty = np.empty((plan.spec.order + plan.spec.method.interpolated, 0), np.uint32)
        self._windows = np.hstack([empty, *(own for own in self._messages if isinstance(own, np.ndarray))])
        self._counts = count(self._windows[-plan.spec.order :])
        self._is_shared = [np.ones(len(self._counts.levels[0]), bool)]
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
        for _, estimate in self._estimates(shared):
            for shard, own in by_shard(self._router.route(estimate.weights.contexts)).items():
                if shard < self._router.shards:
                    yield shard, estimate.weights.take(own)

    def lines(self, shared: SharedNgrams) -> Iterator[Lines]:
        """The lines of this shard's own n-grams, and of the shared ones that they continue."""
        writer = LineWriter(self._vocabulary)
        weigh = self._counted_weights if self._spec.method.interpolated else self._received_weights
        for depth, estimate in self._estimates(shared):
            ranks = np.flatnonzero(estimate.kept & ~self._is_shared[depth])
            weights = weigh(depth, shared)[ranks] if depth + 1 < self._spec.order else None
            yield from writer.lines(self._counts.ngrams(depth, ranks), estimate.probabilities[ranks], weights)
            is_shared = self._router.are_shared(estimate.weights.contexts)  # quicker than a search for each
            yield from shared.lines(estimate.weights.take(np.flatnonzero(is_shared)), writer)

    def _estimates(self, shared: SharedNgrams) -> Iterable[tuple[int, Estimate]]:
        """Each level above the unigrams, with its depth."""
        if self._windows.size == 0:
            return []
        given = []
        for depth, is_shared in enumerate(self._is_shared):
            among_shared = shared.index.find(self._counts.ngrams(depth, is_shared))
            given.append((is_shared, shared.estimates[depth].probabilities[among_shared]))
        return islice(enumerate(estimate_levels(self._counts, self._spec, shared.discounts, given)), 1, None)

    def _counted_weights(self, depth: int, shared: SharedNgrams) -> Floats:
        """The weights of one level's n-grams, from the word after each window. Nothing continues </s>."""
        level, method, taken = self._counts.levels[depth], self._spec.method, shared.discounts[depth + 1]
        next_words = self._windows[0].take(self._counts.sources)
        context, occurrences, adjusted = self._counts.continuations(depth, next_words)
        used = adjusted if method.adjusted else occurrences
        kept = occurrences > self._spec.threshold(depth + 2)
        _, weights = discount_counts(method.formula, taken, used, kept, context, len(level))
        weights[self._counts.windows[0].take(level.window) == END_ID] = 1
        return weights

    def _received_weights(self, depth: int, shared: SharedNgrams) -> Floats:
        """The same, as the driver and the other shards worked them out."""
        index, weights = self._counts.index(), np.ones(len(self._counts.levels[depth]))
        for message in [shared.estimates[depth + 1].weights, *self._messages]:
            if isinstance(message, Weights) and len(message.contexts) == depth + 1:
                ranks = index.find(message.contexts)
                weights[ranks[ranks >= 0]] = message.values[ranks >= 0]
        return weights
