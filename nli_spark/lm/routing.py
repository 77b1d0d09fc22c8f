"""Which shard an n-gram belongs to.

An n-gram goes where its second-to-last word says. Its suffixes, and all n-grams with its context, then meet
in one shard. A context that is too frequent for one shard is *split*: the word before it decides, and so on.
The n-grams that directly continue a split context make up the trunk.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.vocabulary import Windows

Hashes = NDArray[np.uint64]

_BUCKETS_PER_SHARD = 64
_SPLIT_ABOVE = 0.75  # of the mean shard
# Contexts differ widely in how many distinct n-grams they hold, and a shard that mixes many evens that out.
# Each split adds up to an alphabet's worth of n-grams to the trunk, so only small alphabets can afford it.
_SMALL_ALPHABET, _SPLIT_SMALL_ABOVE = 1000, 0.15


def extend_hashes(hashes: Hashes, words: NDArray[np.unsignedinteger]) -> Hashes:
    mixed = (hashes ^ words) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


def are_among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Which of `hashes` are in the sorted array `known`."""
    if len(known) == 0:
        return np.zeros(len(hashes), bool)
    return known.take(np.searchsorted(known, hashes), mode="clip") == hashes


@dataclass(frozen=True)
class Router:
    shards: int
    split: list[Hashes]  # the split contexts of each length
    shard_of_bucket: NDArray[np.unsignedinteger]

    @staticmethod
    def plan(sample: Windows, shards: int) -> "Router":
        """Even out the shards, going by a sample of the windows. The model does not depend on the sample."""
        share = _SPLIT_SMALL_ABOVE if len(np.unique(sample[0])) < _SMALL_ALPHABET else _SPLIT_ABOVE
        limit = max(share * sample.shape[1] / shards, 1) if shards > 1 else np.inf
        split = _with_their_parts(_frequent_contexts(sample, limit), longest=len(sample) - 1)
        depths, buckets = _descend(sample, split, shards * _BUCKETS_PER_SHARD)
        loads = np.bincount(buckets[depths < len(split)], minlength=shards * _BUCKETS_PER_SHARD)
        return Router(shards, split, _pack(loads, shards))

    def route(self, ngrams: Windows) -> tuple[NDArray[np.int8], NDArray[np.unsignedinteger]]:
        """The length of each n-gram's longest split context, and its shard.

        Where that is its whole context, the n-gram is in the trunk and its shard means nothing.
        """
        depths, buckets = _descend(ngrams, self.split, len(self.shard_of_bucket))
        return depths, self.shard_of_bucket[buckets]


def by_shard(shards: NDArray[np.unsignedinteger]) -> list[tuple[int, NDArray[np.intp]]]:
    """The indices that each shard has."""
    order = np.argsort(shards, kind="stable")
    pieces = np.split(order, np.cumsum(np.bincount(shards))[:-1])
    return [(shard, indices) for shard, indices in enumerate(pieces) if len(indices)]


def _frequent_contexts(sample: Windows, limit: float) -> list[Windows]:
    found = []
    active, hashes = np.arange(sample.shape[1]), np.zeros(sample.shape[1], np.uint64)
    for length, words in enumerate(sample[1:], 1):
        hashes = extend_hashes(hashes, words[active])
        distinct, examples, occurrences = np.unique(hashes, return_index=True, return_counts=True)
        found.append(sample[1 : length + 1, active[examples[occurrences > limit]]])
        goes_on = are_among(hashes, distinct[occurrences > limit])
        active, hashes = active[goes_on], hashes[goes_on]
    return found


def _with_their_parts(contexts: list[Windows], longest: int) -> list[Hashes]:
    """The hashes of these contexts and of every run of words within them, by length.

    The trunk has a split context's weight, so it must have its n-gram too, and so that n-gram's context must
    be split. Exact counts would see to that, but a sample need not.
    """
    by_length: list[list[Hashes]] = [[] for _ in range(longest)]
    for alike in contexts:
        for start in range(len(alike)):
            hashes = np.zeros(alike.shape[1], np.uint64)
            for found, words in zip(by_length, alike[start:], strict=False):
                hashes = extend_hashes(hashes, words)
                found.append(hashes)
    return [np.unique(np.concatenate(found)) for found in by_length]


def _descend(ngrams: Windows, split: list[Hashes], buckets: int) -> tuple[NDArray[np.int8], NDArray[np.intp]]:
    contexts = np.require(ngrams[1 : len(split) + 1], np.uint32, ["C", "W"])
    starts = np.cumsum([0, *map(len, split)])
    return _descend_each(contexts, np.concatenate([np.empty(0, np.uint64), *split]), starts, buckets)


_extend_hash: Any = njit(extend_hashes, inline="always")


@njit(cache=True)
def _descend_each(
    contexts: Windows, split: Hashes, starts: NDArray[np.intp], buckets: int
) -> tuple[NDArray[np.int8], NDArray[np.intp]]:
    """Hash a context's words until they are no split context. `starts` parts `split` by length."""
    depths, found = np.zeros(contexts.shape[1], np.int8), np.empty(contexts.shape[1], np.intp)
    for ngram in range(contexts.shape[1]):
        hashed = np.uint64(0)
        for depth in range(len(contexts)):
            hashed = _extend_hash(hashed, np.uint64(contexts[depth, ngram]))
            low, size = starts[depth], starts[depth + 1] - starts[depth]
            while size > 1:
                low += (size >> 1) * (split[low + (size >> 1)] <= hashed)
                size -= size >> 1
            if size == 0 or split[low] != hashed:
                break
            depths[ngram] += 1
        found[ngram] = ((hashed >> np.uint64(32)) * np.uint64(buckets)) >> np.uint64(32)
    return depths, found


def _pack(loads: NDArray[np.intp], shards: int) -> NDArray[np.unsignedinteger]:
    """Give each bucket, the fullest first, to the emptiest shard."""
    shard_of_bucket = np.zeros(len(loads), np.min_scalar_type(shards))
    emptiest = [(0, shard) for shard in range(shards)]
    for bucket in np.argsort(-loads, kind="stable"):
        load, shard = emptiest[0]
        shard_of_bucket[bucket] = shard
        heapq.heapreplace(emptiest, (load + max(int(loads[bucket]), 1), shard))
    return shard_of_bucket
