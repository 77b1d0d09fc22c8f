"""The work on one shard of a model, as plain functions: deal out the windows, count them, write the lines.

An n-gram's probability follows from the shard of its second-to-last word, but its back-off weight from the
n-grams that continue it, which are in the shard of its last word. An interpolated model's weight needs only
their counts, so each window carries the word after it, and its shard counts those continuations too.
A back-off model's weight needs their probabilities, so it is sent over in a second shuffle.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.lm import smoothing
from nli_spark.lm.arpa import Lines, LineWriter
from nli_spark.lm.counts import Integers, Tally, count
from nli_spark.lm.probabilities import (
    Estimate,
    Mask,
    Weights,
    context_weights,
    counts_of_counts,
    discount,
    estimate_levels,
)
from nli_spark.lm.routing import Router, by_shard
from nli_spark.lm.smoothing import Floats
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.trunk import Trunk
from nli_spark.lm.vocabulary import END_ID, Sentences, Vocabulary, Windows

# What travels to a shard: its windows, counts for the trunk, or weights from other shards.
Parcel = Windows | Tally | Weights


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    vocabulary: Vocabulary
    router: Router

    @property
    def sends_weights(self) -> bool:
        return not smoothing.is_interpolated(self.spec.smoothing)


@dataclass(frozen=True)
class Census:
    """What some shards contribute to the trunk and to the discounts."""

    tally: Tally
    counts_of_counts: Integers  # levels x 4, without the trunk
    sizes: list[int]  # each shard's distinct n-grams

    @staticmethod
    def merge(parts: Sequence["Census"], vocabulary_size: int) -> "Census":
        return Census(
            count(Tally.join([part.tally for part in parts]), vocabulary_size).tally(),
            np.sum([part.counts_of_counts for part in parts], axis=0),
            [size for part in parts for size in part.sizes],
        )


def deal(sentences: Sentences, plan: Plan, spare_shard: int) -> Iterator[tuple[int, Parcel]]:
    """Each shard's windows. Those wholly in the trunk are counted here, and pass through `spare_shard`."""
    order, router = plan.spec.order, plan.router
    ids = plan.vocabulary.ids(sentences.symbols)
    for windows in sentences.windows(ids, order, followed=not plan.sends_weights):
        depths, shards = router.route(windows[-order:])
        shards[depths == order - 1] = router.shards
        for shard, chosen in by_shard(shards):
            if shard < router.shards:
                yield shard, windows.take(chosen, axis=1)
            else:
                yield spare_shard, count(windows[-order:, chosen], len(plan.vocabulary)).tally()


class Shard:
    def __init__(self, plan: Plan, parcels: Sequence[Parcel]) -> None:
        self._plan = plan
        self._tallies = [parcel for parcel in parcels if isinstance(parcel, Tally)]
        self._received = [parcel for parcel in parcels if isinstance(parcel, Weights)]
        none = np.empty((plan.spec.order + (not plan.sends_weights), 0), np.uint8)
        self._windows = np.concatenate([none, *(p for p in parcels if isinstance(p, np.ndarray))], axis=1)
        self._counts = count(self._windows[-plan.spec.order :], len(plan.vocabulary))
        depths, _ = plan.router.route(self._counts.windows)
        self._in_trunk: list[Mask] = [
            depths[level.window] >= depth for depth, level in enumerate(self._counts.levels)
        ]

    def census(self) -> Census:
        own = [level.adjusted[~mask] for level, mask in zip(self._counts.levels, self._in_trunk, strict=True)]
        return Census(
            Tally.join([self._counts.tally(self._in_trunk), *self._tallies]),
            np.array([counts_of_counts(adjusted) for adjusted in own]),
            [sum(map(len, own))],
        )

    def weights_to_send(self, trunk: Trunk) -> Iterator[tuple[int, Parcel]]:
        """The weights of this shard's contexts, for the shards that have them as n-grams."""
        for depth, estimate in self._estimates(trunk):
            weights = context_weights(self._counts, depth, estimate, self._own_contexts(depth, estimate))
            depths, shards = self._plan.router.route(weights.contexts)
            sent = np.flatnonzero(depths < depth - 1)
            for shard, chosen in by_shard(shards[sent]):
                yield shard, weights.select(sent[chosen])

    def lines(self, trunk: Trunk) -> Iterator[Lines]:
        """The lines of this shard's n-grams, and of those in the trunk that are contexts here."""
        writer = LineWriter(self._plan.vocabulary)
        weights = self._received_weights() if self._plan.sends_weights else self._counted_weights(trunk)
        for depth, estimate in self._estimates(trunk):
            chosen = np.flatnonzero(estimate.kept & ~self._in_trunk[depth])
            own_weights = next(weights)[chosen] if depth + 1 < self._plan.spec.order else None
            yield from writer.lines(
                self._counts.ngrams(depth, chosen), estimate.probabilities[chosen], own_weights
            )
            if len(trunk.kept[depth - 1]):
                yield from self._trunk_lines(depth, estimate, trunk, writer)

    def _estimates(self, trunk: Trunk) -> Iterator[tuple[int, Estimate]]:
        """The levels above the unigrams."""
        if self._windows.size == 0:
            return
        given = []
        for depth, in_trunk in enumerate(self._in_trunk):
            ranks = np.flatnonzero(in_trunk)
            found = trunk.index.find(self._counts.ngrams(depth, ranks))
            given.append((ranks, trunk.probabilities[depth][found]))
        estimates = estimate_levels(self._counts, self._plan.spec, trunk.discounts, given)
        next(estimates)
        yield from enumerate(estimates, 1)

    def _own_contexts(self, depth: int, estimate: Estimate) -> Mask:
        return ~self._in_trunk[depth][estimate.examples]

    def _trunk_lines(
        self, depth: int, estimate: Estimate, trunk: Trunk, writer: LineWriter
    ) -> Iterator[Lines]:
        weights = context_weights(self._counts, depth, estimate, self._own_contexts(depth, estimate))
        weights = weights.select(self._plan.router.route(weights.contexts)[0] == depth - 1)
        ranks = trunk.index.find(weights.contexts)
        kept = trunk.kept[depth - 1][ranks]
        probabilities = trunk.probabilities[depth - 1][ranks[kept]]
        return writer.lines(weights.contexts[:, kept], probabilities, weights.values[kept])

    def _received_weights(self) -> Iterator[Floats]:
        """The weights of the bigrams, then of the trigrams, and so on. What ends in </s> has 1."""
        index = self._counts.index()
        for depth in range(1, self._plan.spec.order - 1):
            weights = np.ones(len(self._counts.levels[depth]))
            for parcel in self._received:
                if len(parcel.contexts) == depth + 1:
                    weights[index.find(parcel.contexts)] = parcel.values
            yield weights

    def _counted_weights(self, trunk: Trunk) -> Iterator[Floats]:
        """The same, from the word after each window."""
        spec, counts = self._plan.spec, self._counts
        continued = count(self._windows[:-1], counts.vocabulary_size)
        for depth in range(1, spec.order - 1):
            level, size = continued.levels[depth + 1], len(counts.levels[depth])
            context = counts.levels[depth].ranks_of(level.window, self._windows.shape[1])
            with np.errstate(invalid="ignore"):  # Nothing continues </s>.
                _, weights, _ = discount(level, depth + 1, context, size, spec, trunk.discounts)
            weights[counts.windows[0][counts.levels[depth].window] == END_ID] = 1
            yield weights
