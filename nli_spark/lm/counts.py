"""Counting: the distinct n-grams of some windows, with their raw and their adjusted counts.

An n-gram is known by its first word and by the rank of its suffix among the n-grams one shorter. That pair
fits 64 bits whatever the order and the vocabulary, so each order takes one sort of plain integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.vocabulary import NOTHING_ID, Windows

Integers = NDArray[np.int64]
_KEY_BITS = 63


@dataclass(frozen=True)
class Level:
    """The distinct n-grams of one order, sorted by suffix and then by first word."""

    suffix: Integers  # its rank in the level below
    first: NDArray[np.unsignedinteger]
    window: Integers  # one of the windows that end in it
    occurrences: Integers
    adjusted: Integers  # Kneser and Ney's count: how many distinct words precede it
    members: (
        Integers  # the windows that end in the first n-gram, then those that end in the second, and so on
    )

    def __len__(self) -> int:
        return len(self.suffix)

    def ranks_of(self, windows: Integers, window_count: int) -> Integers:
        """The n-gram that each of these windows ends in. Not for the counts of a tally."""
        ranks = np.empty(window_count, np.int64)
        ranks[self.members] = np.repeat(np.arange(len(self)), self.occurrences)
        return ranks[windows]


@dataclass(frozen=True)
class Tally:
    """Partial counts, to be added up. An adjusted count lacks the longer n-grams that are in a tally too."""

    windows: Windows
    occurrences: Integers
    adjusted: Integers

    @staticmethod
    def join(parts: Sequence["Tally"]) -> "Tally":
        return Tally(
            np.concatenate([part.windows for part in parts], axis=1),
            np.concatenate([part.occurrences for part in parts]),
            np.concatenate([part.adjusted for part in parts]),
        )


@dataclass(frozen=True)
class Index:
    """Finds n-grams in their levels."""

    keys: list[Integers]
    vocabulary_size: int

    def find(self, ngrams: Windows) -> Integers:
        """The ranks of some n-grams of one order. All of them must be there."""
        ranks = np.zeros(ngrams.shape[1], np.int64)
        for keys, words in zip(self.keys, ngrams, strict=False):
            ranks = np.searchsorted(keys, ranks * self.vocabulary_size + words)
        return ranks


@dataclass(frozen=True)
class Counts:
    windows: Windows
    vocabulary_size: int
    levels: list[Level]  # by the length of the context, so unigrams come first

    def ngrams(self, depth: int, chosen: NDArray) -> Windows:
        """The words of some n-grams of `levels[depth]`."""
        return self.windows[: depth + 1].take(self.levels[depth].window[chosen], axis=1)

    def index(self) -> Index:
        keys = [level.suffix * self.vocabulary_size + level.first for level in self.levels]
        return Index(keys, self.vocabulary_size)

    def tally(self, chosen: Sequence[NDArray[np.bool_]] | None = None) -> Tally:
        """The chosen n-grams of each level, by default all. The choice must include their suffixes."""
        chosen = chosen or [np.ones(len(level), bool) for level in self.levels]
        parts = []
        for depth, level in enumerate(self.levels):
            occurrences, adjusted = level.occurrences, level.adjusted
            if depth + 1 < len(self.levels):
                longer, taken = self.levels[depth + 1], chosen[depth + 1]
                occurrences = occurrences - _sums(longer.suffix[taken], longer.occurrences[taken], len(level))
                adjusted = adjusted - _sums(longer.suffix[taken], None, len(level))
            listed = np.flatnonzero(chosen[depth] & (occurrences > 0))
            filled = np.pad(self.ngrams(depth, listed), [(0, len(self.levels) - depth - 1), (0, 0)])
            parts.append(Tally(filled, occurrences[listed], adjusted[listed]))
        return Tally.join(parts)


def count(source: Windows | Tally, vocabulary_size: int) -> Counts:
    """Count every n-gram that ends a window.

    An n-gram that has no word before it, at the top order or at a sentence's start, keeps its raw count as
    its adjusted count (Heafield et al. 2013, equation 1).
    """
    tally, windows = (source, source.windows) if isinstance(source, Tally) else (None, source)
    word_bits = vocabulary_size.bit_length()
    active = np.arange(windows.shape[1])  # the windows that reach this far back, sorted by their n-gram
    ranks = np.zeros(len(active), np.int64)
    levels: list[Level] = []
    for words in windows:
        keys, active = _one_word_longer(ranks, active, np.require(words, np.uint32, ["C", "W"]), word_bits)
        keys, active = _sorted_together(keys, active, windows.shape[1])
        ranks, distinct, window, occurrences = _runs(keys, active)
        suffix, first = distinct >> word_bits, (distinct & ((1 << word_bits) - 1)).astype(windows.dtype)
        if tally:
            occurrences = _sums(ranks, tally.occurrences[active], len(distinct))
        adjusted = _sums(ranks, tally.adjusted[active], len(distinct)) if tally else occurrences.copy()
        if levels:
            _count_once(levels[-1].adjusted, suffix, adjusted)
        levels.append(Level(suffix, first, window, occurrences, adjusted, active))
    return Counts(windows, vocabulary_size, levels)


def group(keys: Integers) -> tuple[Integers, Integers]:
    """Each key's rank among the distinct ones, and a position of each of those. It spoils `keys`."""
    keys, positions = _sorted_together(keys, np.arange(len(keys)), len(keys))
    sorted_ranks, _, examples, _ = _runs(keys, positions)
    ranks = np.empty(len(keys), np.int64)
    ranks[positions] = sorted_ranks
    return ranks, examples


def _sorted_together(keys: Integers, positions: Integers, limit: int) -> tuple[Integers, Integers]:
    """Both in the order of the keys. The positions are below `limit`. It spoils `keys`."""
    position_bits = limit.bit_length()
    if int(keys.max(initial=0)).bit_length() + position_bits > _KEY_BITS:
        order = np.argsort(keys)
        return keys[order], positions[order]
    # NumPy sorts values several times faster than it sorts indices, so the position rides in the low bits.
    keys <<= position_bits
    keys |= positions
    keys.sort()
    positions = keys & ((1 << position_bits) - 1)
    keys >>= position_bits
    return keys, positions


@njit(cache=True)
def _one_word_longer(
    ranks: Integers, active: Integers, words: NDArray[np.uint32], word_bits: int
) -> tuple[Integers, Integers]:
    """The keys of the next order, and their windows. A window that has no further word drops out."""
    keys, longer, size = np.empty_like(active), np.empty_like(active), 0
    for place, window in enumerate(active):
        keys[size], longer[size] = ranks[place] << word_bits | words[window], window
        size += words[window] != NOTHING_ID
    return keys[:size], longer[:size]


@njit(cache=True)
def _runs(keys: Integers, positions: Integers) -> tuple[Integers, Integers, Integers, Integers]:
    """Each sorted key's rank, and then for each distinct key: itself, a position, and how often it occurs."""
    ranks, rank, previous = np.empty_like(keys), -1, -1
    for place, key in enumerate(keys):
        rank += key != previous
        ranks[place], previous = rank, key
    distinct, examples = np.empty(rank + 1, np.int64), np.empty(rank + 1, np.int64)
    occurrences = np.zeros(rank + 1, np.int64)
    for place, rank in enumerate(ranks):
        distinct[rank], examples[rank] = keys[place], positions[place]
        occurrences[rank] += 1
    return ranks, distinct, examples, occurrences


@njit(cache=True)
def _count_once(shorter: Integers, suffix: Integers, counts: Integers) -> None:
    """In its suffix's adjusted count, an n-gram stands for one, however often it occurs."""
    for place, rank in enumerate(suffix):
        shorter[rank] -= counts[place] - 1


def _sums(groups: Integers, values: Integers | None, size: int) -> Integers:
    return np.bincount(groups, values, size).astype(np.int64, copy=False)
