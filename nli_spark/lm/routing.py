"""Which shard an n-gram belongs to.

An n-gram goes where its second-to-last word says. Its suffixes, and all n-grams with its context, then meet
in one shard. A context that is too frequent for one shard is *split*: the word before it decides, and so on.
The n-grams that directly continue a split context are then in many shards. These are the *shared* n-grams.
The empty context counts as split, so every unigram is shared.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from nli_spark.lm.counts import Integers, Mask, Windows, Words

Shards = NDArray[np.uint32]

_BUCKETS_PER_SHARD = 256  # so many that few rare contexts fall into a bucket that is split
_SPLIT_ABOVE = 0.75  # of the mean shard
# Contexts differ widely in how many distinct n-grams they hold, and a shard that mixes many evens that out.
# Each split shares up to an alphabet's worth of n-grams, so only small alphabets can afford many splits.
_SMALL_ALPHABET, _SPLIT_SMALL_ABOVE = 1000, 0.15


@dataclass(frozen=True)
class Router:
    """A context's hash chooses its bucket, and the contexts of one bucket go the same way."""

    shards: int
    shard_of_bucket: Shards  # lengths of context x buckets; `shards` stands for a split

    @staticmethod
    def plan(sample: Windows, shards: int) -> "Router":
        """Even out the shards, going by a sample of the windows. The model does not depend on the sample."""
        share = _SPLIT_SMALL_ABOVE if len(np.unique(sample[0])) < _SMALL_ALPHABET else _SPLIT_ABOVE
        limit = max(share * sample.shape[1] / shards, 1) if shards > 1 else np.inf
        loads = np.zeros((len(sample) - 1, shards * _BUCKETS_PER_SHARD), np.int64)
        buckets, is_split = np.zeros(sample.shape[1], np.uint64), np.ones(sample.shape[1], bool)
        for of_length, words in zip(loads, sample[1:], strict=True):
            buckets = _next_bucket(buckets, words, np.uint64(len(of_length)))
            np.add.at(of_length, buckets[is_split], 1)
            is_split &= of_length[buckets] > limit
        return Router(shards, _pack(loads.ravel(), limit, shards).reshape(loads.shape))

    def route(self, ngrams: Windows) -> Shards:
        """Each n-gram's shard. For a shared one it is `shards`, the number after the last shard's."""
        order, count = ngrams.shape
        return self.route_text(ngrams.ravel(), np.arange(count), order, step=count)

    def route_text(self, text: NDArray, ends: Integers, order: int, step: int = -1) -> Shards:
        """The same for the n-grams that end at these places of a text. `step` leads to the word before."""
        words = np.require(text, np.uint32, ["C", "W"])
        return _route(words, ends, step, self.shard_of_bucket[: order - 1], self.shards)

    def are_shared(self, ngrams: Windows) -> Mask:
        return self.route(ngrams) == self.shards


def by_shard(shards: Shards) -> dict[int, Integers]:
    """The places at which each shard is listed."""
    narrow = shards.astype(np.min_scalar_type(shards.max(initial=0)))  # NumPy sorts up to 16 bits by radix.
    places = np.split(np.argsort(narrow, kind="stable"), np.cumsum(np.bincount(narrow)))
    return {shard: own for shard, own in enumerate(places) if len(own)}


def _pack(loads: Integers, limit: float, shards: int) -> Shards:
    """Give each bucket, the fullest first, to the emptiest shard. Those with no load are dealt in turn."""
    shard_of_bucket = np.where(loads > limit, shards, np.arange(len(loads)) % shards).astype(np.uint32)
    whole, sizes = np.flatnonzero((loads > 0) & (loads <= limit)), np.zeros(shards, np.int64)
    for bucket in whole[np.argsort(-loads[whole], kind="stable")]:
        shard_of_bucket[bucket] = emptiest = sizes.argmin()
        sizes[emptiest] += loads[bucket]
    return shard_of_bucket


@register_jitable(inline="always")
def _next_bucket(bucket: Any, word: Any, buckets: np.uint64) -> Any:
    """The bucket of a context, from that of its suffix and its first word. They may be arrays."""
    half = np.uint64(32)
    mixed = (bucket << half | word) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> half) * buckets >> half


@njit(cache=True, nogil=True)
def _route(text: Words, ends: Integers, step: int, shard_of_bucket: Shards, split: int) -> Shards:
    """Take each context's words, from its last one back, until their bucket is not split."""
    shards = np.full(len(ends), split, np.uint32)
    lengths, buckets = shard_of_bucket.shape
    for ngram, end in enumerate(ends):
        bucket = np.uint64(0)
        for back in range(lengths):
            bucket = _next_bucket(bucket, text[np.uint64(end + step * (back + 1))], np.uint64(buckets))
            shards[ngram] = shard_of_bucket[back, bucket]
            if shards[ngram] != split:
                break
    return shards
