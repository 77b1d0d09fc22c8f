"""The n-grams that are estimated in one place: those whose contexts are too frequent for a single shard.

The empty context is always one of them, so the trunk has all unigrams. A small model is all trunk.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nli_spark.lm import smoothing
from nli_spark.lm.arpa import Lines
from nli_spark.lm.counts import Counts, Index, Integers, Tally, count
from nli_spark.lm.line_writer import LineWriter
from nli_spark.lm.probabilities import Estimate, Mask, context_weights, counts_of_counts, estimate_levels
from nli_spark.lm.smoothing import Floats
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.vocabulary import END_ID, START_ID, UNKNOWN_ID, Vocabulary
from nli_spark.progress import log


@dataclass(frozen=True)
class Trunk:
    """What the shards need of the trunk. The lists have an entry for each level."""

    discounts: Floats
    fallback_orders: list[int]  # those whose counts gave no usable discounts
    index: Index
    probabilities: list[Floats]
    kept: list[Mask]
    extent: Integers  # levels x 2: the number of its lines, and their bytes

    def report_fallback(self, name: str) -> None:
        if orders := ", ".join(map(str, self.fallback_orders)):
            log.info("%s: the counts give no discounts at order %s, so fixed ones are used", name, orders)


def estimate_trunk(
    tally: Tally, vocabulary: Vocabulary, spec: ModelSpec, shards_counts_of_counts: Integers | int = 0
) -> tuple[Trunk, Iterator[Lines]]:
    """The trunk, and its lines but for the n-grams that are contexts in a shard. That shard writes those."""
    counts = count(Tally.join([tally, _unseen_unigrams(tally)]), len(vocabulary))
    own_counts_of_counts = np.array([counts_of_counts(level.adjusted) for level in counts.levels])
    discounts, fell_back = smoothing.discounts(spec.smoothing, own_counts_of_counts + shards_counts_of_counts)
    estimates = list(estimate_levels(counts, spec, discounts))
    writer = LineWriter(vocabulary)
    trunk = Trunk(
        discounts,
        (np.flatnonzero(fell_back) + 1).tolist(),
        counts.index(),
        [estimate.probabilities for estimate in estimates],
        [estimate.kept for estimate in estimates],
        writer.extent(counts, [estimate.kept for estimate in estimates]),
    )
    return trunk, _lines(counts, estimates, trunk.index, writer)


def _unseen_unigrams(like: Tally) -> Tally:
    windows = np.zeros((len(like.windows), 2), like.windows.dtype)
    windows[0] = UNKNOWN_ID, START_ID
    return Tally(windows, np.zeros(2, np.int64), np.zeros(2, np.int64))


def _lines(counts: Counts, estimates: list[Estimate], index: Index, writer: LineWriter) -> Iterator[Lines]:
    for depth, (level, estimate) in enumerate(zip(counts.levels[:-1], estimates, strict=False)):
        last = counts.windows[0][level.window]
        is_no_context = (last == END_ID) | ((last == UNKNOWN_ID) & (level.occurrences == 0))
        weights = np.where(is_no_context, 1.0, np.nan)
        above = context_weights(counts, depth + 1, estimates[depth + 1], slice(None))
        weights[index.find(above.contexts)] = above.values
        chosen = estimate.kept & ~np.isnan(weights)
        yield from writer.lines(
            counts.windows[: depth + 1], level.window[chosen], estimate.probabilities[chosen], weights[chosen]
        )
    top = estimates[-1]
    yield from writer.lines(
        counts.windows, counts.levels[-1].window[top.kept], top.probabilities[top.kept], None
    )
