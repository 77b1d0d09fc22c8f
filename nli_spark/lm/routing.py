"""Which shard an n-gram belongs to.

An n-gram goes where its second-to-last word says. Its suffixes, and all n-grams with its context, then meet
in one shard. A context that is too frequent for one shard is *split*: the word before it decides, and so on.
The n-grams that directly continue a split context are then in many shards. These are the *shared* n-grams.
The empty context counts as split, so every unigram is shared.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.counts import Integers, Windows, Words
from nli_spark.lm.hash_table import ABSENT, Keys, Slots, find_slot, slots_of

Hashes = NDArray[np.uint64]
Shards = NDArray[np.uint32]

_BUCKETS_PER_SHARD = 64
_SPLIT_ABOVE = 0.75  # of the mean shard
# Contexts differ widely in how many distinct n-grams they hold, and a shard that mixes many evens that out.
# Each split shares up to an alphabet's worth of n-grams, so only small alphabets can afford many splits.
_SMALL_ALPHABET, _SPLIT_SMALL_ABOVE = 1000, 0.15
# Most contexts are not split, and in an almost empty table the first probe says so.
_SPARE_ROOM = 32


def extend_hashes(hashes: Hashes, words: NDArray[np.unsignedinteger]) -> Hashes:
    """The hashes of n-grams that are one word longer. The empty n-gram has 0."""
    mixed = (hashes ^ words) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


_extend_hash: Any = njit(extend_hashes, inline="always")


@dataclass(frozen=True)
class Router:
    shards: int
    split: tuple[Slots, Keys]  # the hashes of the split contexts
    shard_of_bucket: Shards  # a context's hash chooses its bucket

    @staticmethod
    def plan(sample: Windows, shards: int) -> "Router":
        """Even out the shards, going by a sample of the windows. The model does not depend on the sample."""
        share = _SPLIT_SMALL_ABOVE if len(np.unique(sample[0])) < _SMALL_ALPHABET else _SPLIT_ABOVE
        limit = max(share * sample.shape[1] / shards, 1) if shards > 1 else np.inf
        hashes = _with_their_parts(_frequent_contexts(sample, limit)).view(np.int64)
        split, count = (slots_of(hashes, _SPARE_ROOM * len(hashes)), hashes), shards * _BUCKETS_PER_SHARD
        buckets = Router(count, split, np.arange(count, dtype=np.uint32)).route(sample)
        return Router(shards, split, _pack(np.bincount(buckets, minlength=count)[:count], shards))

    def route(self, ngrams: Windows) -> Shards:
        """Each n-gram's shard. For a shared one it is `shards`, the number after the last shard's."""
        order, count = ngrams.shape
        return self.route_text(ngrams[::-1].T.ravel(), np.arange(1, count + 1) * order - 1, order)

    def route_text(self, text: NDArray, ends: Integers, order: int) -> Shards:
        """The same for the n-grams that end at these places of a text."""
        words = np.require(text, np.uint32, ["C", "W"])
        return _route(words, ends, order, *self.split, self.shard_of_bucket, self.shards)

    def are_shared(self, ngrams: Windows) -> NDArray[np.bool_]:
        return self.route(ngrams) == self.shards


def by_shard(shards: Shards, items: Integers) -> list[tuple[int, Integers]]:
    """Each shard that has some of the items, with those."""
    arranged, ends = _counting_sort(shards, items)
    return [(shard, own) for shard, own in enumerate(np.split(arranged, ends[:-1])) if len(own)]


def _frequent_contexts(sample: Windows, limit: float) -> list[Windows]:
    """For each length, the contexts that the sample has more than `limit` times."""
    found = []
    active, hashes = np.arange(sample.shape[1]), np.zeros(sample.shape[1], np.uint64)
    for length, words in enumerate(sample[1:], 1):
        hashes = extend_hashes(hashes, words[active])
        _, examples, context, counts = np.unique_all(hashes)
        is_frequent = counts > limit
        found.append(sample[1 : length + 1, active[examples[is_frequent]]])
        active, hashes = active[is_frequent[context]], hashes[is_frequent[context]]
    return found


def _with_their_parts(contexts: list[Windows]) -> Hashes:
    """The hashes of these contexts and of every run of words within them.

    The driver works out a split context's weight, and writes it in the line of that n-gram. So the n-gram
    must be shared, and its own context split. Exact counts would see to that, but a sample need not.
    """
    found = [np.empty(0, np.uint64)]
    for alike in contexts:
        for start in range(len(alike)):
            hashes = np.zeros(alike.shape[1], np.uint64)
            for words in alike[start:]:
                hashes = extend_hashes(hashes, words)
                found.append(hashes)
    return np.unique(np.concatenate(found))


def _pack(loads: Integers, shards: int) -> Shards:
    """Give each bucket, the fullest first, to the emptiest shard."""
    shard_of_bucket = np.zeros(len(loads), np.uint32)
    emptiest = [(0, shard) for shard in range(shards)]
    for bucket in np.argsort(-loads, kind="stable"):
        load, shard = emptiest[0]
        shard_of_bucket[bucket] = shard
        heapq.heapreplace(emptiest, (load + max(int(loads[bucket]), 1), shard))
    return shard_of_bucket


@njit(cache=True, nogil=True)
def _route(
    text: Words, ends: Integers, order: int, slots: Slots, split: Keys, shard_of_bucket: Shards, shared: int
) -> Shards:
    """Hash each context's words, from its last one back, until they are no split context."""
    shards, buckets = np.full(len(ends), shared, np.uint32), np.uint64(len(shard_of_bucket))
    for ngram in range(len(ends)):
        hashed = np.uint64(0)
        for back in range(1, order):
            hashed = _extend_hash(hashed, np.uint64(text[np.uint64(ends[ngram] - back)]))
            if slots[find_slot(slots, split, np.int64(hashed))] == ABSENT:  # type: ignore[arg-type]
                shards[ngram] = shard_of_bucket[((hashed >> np.uint64(32)) * buckets) >> np.uint64(32)]
                break
    return shards


@njit(cache=True, nogil=True)
def _counting_sort(shards: Shards, items: Integers) -> tuple[Integers, Integers]:
    """The items in the order of their shards, and where each shard's end."""
    places = np.zeros(shards.max() + 2 if len(shards) else 1, np.int64)
    for shard in shards:
        places[shard + np.uint64(1)] += 1
    places, arranged = np.cumsum(places), np.empty_like(items)
    for item in range(len(items)):
        arranged[np.uint64(places[shards[item]])] = items[item]
        places[shards[item]] += 1
    return arranged, places
