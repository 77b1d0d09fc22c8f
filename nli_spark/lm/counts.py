"""Counting: the distinct n-grams of some text, with their raw and their adjusted counts.

Each position of the text has a *window*: the n-gram of the model's order that ends there. The windows are
sorted once, by their last word, then by the one before, and so on (Pibiri and Venturini 2019). Those that end
in one n-gram then stand together, whatever its length, so each order takes a single scan.

An n-gram's *suffix* lacks its first word, and its *context* its last. Its *rank* is its place in its order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.symbols import END_ID, NOTHING_ID, START_ID, Sentences

# Word ids, with a column for each n-gram. Row 0 holds the last words, row 1 those before them, and so on.
# An n-gram with fewer words than there are rows is filled up with NOTHING_ID.
Windows = NDArray[np.unsignedinteger]
Words = NDArray[np.uint32]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def padded_text(sentences: Sentences, ids: NDArray, order: int) -> tuple[NDArray, Integers]:
    """The sentences as one row of ids, and the places of their positions in it.

    `ids` are those of their symbols. Each sentence gets <s> and </s>, and enough NOTHING_ID before it that
    no window spans two.
    """
    between = np.array([END_ID, *[NOTHING_ID] * (order - 2), START_ID])
    bounds = np.append(0, np.cumsum(sentences.lengths))
    text = np.insert(ids.take(sentences.indices), bounds.repeat(len(between)), np.tile(between, len(bounds)))
    # The first </s> ends no sentence. What follows the last one serves as the word after it.
    text[0] = NOTHING_ID
    return text, np.flatnonzero((text != NOTHING_ID) & (text != START_ID))


def windows_at(text: NDArray, places: Integers, length: int) -> Windows:
    """The windows of this length that end at some places of a padded text."""
    windows, starts = np.empty((length, len(places)), text.dtype), places - (length - 1)
    for shift, row in enumerate(windows[::-1]):
        text[shift:].take(starts, out=row, mode="clip")  # The default mode would buffer `out`.
    return windows


@dataclass(frozen=True)
class Level:
    """The distinct n-grams of one order, by rank: sorted by their suffixes, and then by their first words."""

    suffix: Integers  # its rank in the level below
    first_word: Words
    window: Integers  # the first of the sorted windows that end in it
    occurrences: Integers
    adjusted: Integers

    def __len__(self) -> int:
        return len(self.suffix)


@dataclass(frozen=True)
class PartialCounts:
    """Counts from a part of the text. `count` adds up those of all the parts.

    Each listed n-gram also counts towards its suffixes. So where "a b" is listed, the entry of "b" leaves out
    the occurrences of "a b", and its adjusted count leaves out "a". Two parts that both have "a b" then give
    "b" one word to its left, and not two.
    """

    ngrams: Windows
    occurrences: Integers
    adjusted: Integers

    @staticmethod
    def join(parts: Sequence["PartialCounts"]) -> "PartialCounts":
        return PartialCounts(
            np.concatenate([part.ngrams for part in parts], axis=1),
            np.concatenate([part.occurrences for part in parts]),
            np.concatenate([part.adjusted for part in parts]),
        )


@dataclass(frozen=True)
class NgramIndex:
    """Finds the ranks of n-grams by their words."""

    # By level, in order: the suffix's rank, and then the first word. The last key is no n-gram's.
    keys: list[Integers]

    def find(self, ngrams: Windows) -> Integers:
        """The ranks of some n-grams of one order, and -1 for those that are not there."""
        ranks = np.zeros(ngrams.shape[1], np.int64)
        for keys, words in zip(self.keys, ngrams, strict=False):
            wanted = ranks << 32 | words
            ranks = np.searchsorted(keys, wanted)
            ranks[keys.take(ranks) != wanted] = -1
        return ranks


@dataclass(frozen=True)
class Counts:
    windows: Windows  # sorted
    sources: Integers  # where each window stood before it was sorted
    levels: list[Level]  # by `depth`, the length of the context, so the unigrams are at 0

    def ngrams(self, depth: int, ranks: NDArray) -> Windows:
        """The words of some n-grams of one level."""
        return self.windows[: depth + 1].take(self.levels[depth].window[ranks], axis=1)

    def index(self) -> NgramIndex:
        return NgramIndex([np.append(own.suffix << 32 | own.first_word, 2**63 - 1) for own in self.levels])

    def partial(self, chosen: Sequence[Mask] | None = None) -> PartialCounts:
        """The chosen n-grams of each level, by default all. The choice must include their suffixes."""
        chosen = chosen or [np.ones(len(level), bool) for level in self.levels]
        parts = []
        for depth, level in enumerate(self.levels):
            ranks = np.flatnonzero(chosen[depth])
            occurrences, adjusted = level.occurrences[ranks], level.adjusted[ranks]
            if depth + 1 < len(self.levels):
                longer, taken = self.levels[depth + 1], np.flatnonzero(chosen[depth + 1])
                suffixes = np.searchsorted(ranks, longer.suffix[taken])
                np.subtract.at(occurrences, suffixes, longer.occurrences[taken])
                np.subtract.at(adjusted, suffixes, 1)
            listed = np.flatnonzero(occurrences)
            filled = np.pad(self.ngrams(depth, ranks[listed]), [(0, len(self.levels) - depth - 1), (0, 0)])
            parts.append(PartialCounts(filled, occurrences[listed], adjusted[listed]))
        return PartialCounts.join(parts)

    def continuations(self, depth: int, next_words: Words) -> tuple[Integers, Integers, Integers]:
        """The distinct n-grams whose contexts are those of one level, given the word after each window.

        It returns the rank of each one's context, its raw count and its adjusted count.
        """
        level, is_top = self.levels[depth], depth + 2 == len(self.levels)
        return _continuations(level.window, level.occurrences, self.windows[depth + 1], next_words, is_top)


def count(source: Windows | PartialCounts) -> Counts:
    """Count every n-gram that ends a window, or add up partial counts.

    An n-gram that has no word before it, at the top order or at a sentence's start, keeps its raw count as
    its adjusted count (Heafield et al. 2013, equation 1).
    """
    given = source if isinstance(source, PartialCounts) else None
    unsorted = np.require(given.ngrams if given else source, np.uint32, ["C", "W"])
    sources = _sorting(unsorted)
    windows, common = _arranged(unsorted, sources)
    if given:
        running = [np.append(0, np.cumsum(own[sources])) for own in (given.occurrences, given.adjusted)]
    levels: list[Level] = []
    for depth in range(len(windows)):
        suffix, first_word, starts, lengths = _runs(windows, common, depth)
        if given:
            occurrences, adjusted = (total[starts + lengths] - total[starts] for total in running)
        else:
            occurrences, adjusted = lengths, lengths.copy()
        if levels:  # In its suffix's adjusted count, an n-gram stands for one, however often it occurs.
            np.subtract.at(levels[-1].adjusted, suffix, adjusted - 1)
        levels.append(Level(suffix, first_word, starts, occurrences, adjusted))
    return Counts(windows, sources, levels)


def _sorting(windows: Windows) -> Integers:
    """The order that sorts the windows: a radix sort, whose digits are as many words as fit in a key."""
    word_bits, place_bits = int(windows.max(initial=1)).bit_length(), windows.shape[1].bit_length()
    words_in_key = (64 - place_bits) // word_bits
    sources = np.arange(windows.shape[1])
    for end in range(len(windows), 0, -words_in_key):
        # NumPy sorts values several times faster than indices, so each key carries its place in its low bits.
        keys = _sort_keys(windows[max(end - words_in_key, 0) : end], sources, word_bits, place_bits)
        keys.sort()
        keys &= (1 << place_bits) - 1
        sources = keys.view(np.int64) if end == len(windows) else sources.take(keys.view(np.int64))
    return sources


@njit(cache=True, nogil=True)
def _sort_keys(windows: Windows, sources: Integers, word_bits: int, place_bits: int) -> NDArray[np.uint64]:
    keys = np.arange(len(sources))
    for row in range(len(windows)):
        words, shift = windows[row], place_bits + word_bits * (len(windows) - 1 - row)
        for place in range(len(sources)):
            keys[place] |= np.int64(words[np.uint64(sources[place])]) << shift
    return keys.view(np.uint64)


@njit(cache=True, nogil=True)
def _arranged(unsorted: Windows, sources: Integers) -> tuple[Windows, NDArray[np.uint8]]:
    """The windows in this order, and how many last words each has in common with the one before it."""
    windows, common = np.empty_like(unsorted), np.zeros(len(sources), np.uint8)
    for depth in range(len(windows)):
        words, source = windows[depth], unsorted[depth]
        for place in range(len(sources)):
            words[place] = source[np.uint64(sources[place])]
        later, earlier, own = words[1:], words[:-1], common[1:]
        for place in range(len(own)):
            own[place] += (own[place] == depth) & (later[place] == earlier[place])
    return windows, common


@njit(cache=True, nogil=True)
def _runs(
    windows: Windows, common: NDArray[np.uint8], depth: int
) -> tuple[Integers, Words, Integers, Integers]:
    """For each n-gram of one level: its suffix, its first word, its first window, and how many it has.

    Both loops write every item, and then advance only past those that they keep. A branch would be slower.
    """
    bounds, runs = np.empty(len(common) + 1, np.int64), 0
    for place in range(len(common)):
        bounds[np.uint64(runs)] = place
        runs += common[place] <= depth
    bounds[runs] = len(common)
    suffixes, starts, lengths = np.empty(runs, np.int64), np.empty(runs, np.int64), np.empty(runs, np.int64)
    first = np.empty(runs, np.uint32)
    words, shorter = windows[depth], windows[max(depth - 1, 0)]
    suffix, size = -1 if depth else 0, 0
    for run in range(runs):
        start, at = np.uint64(bounds[run]), np.uint64(size)
        suffix += (common[start] < depth) & (shorter[start] != NOTHING_ID)
        suffixes[at], first[at] = suffix, words[start]
        starts[at], lengths[at] = bounds[run], bounds[run + 1] - bounds[run]
        size += words[start] != NOTHING_ID
    return suffixes[:size], first[:size], starts[:size], lengths[:size]


@njit(cache=True, nogil=True)
def _continuations(
    starts: Integers, lengths: Integers, before: Words, after: Words, is_top: bool
) -> tuple[Integers, Integers, Integers]:
    """A context's windows are sorted by the word before it, so each change of that word is a new one."""
    contexts, last_before = np.empty(len(after), np.int64), np.zeros(len(after), np.uint32)
    occurrences, adjusted = np.zeros(len(after), np.int64), np.zeros(len(after), np.int64)
    place_of_word, size = np.full(after.max() + 1, -1, np.int32), 0
    for context in range(len(starts)):
        first_place = size
        for window in range(np.uint64(starts[context]), np.uint64(starts[context] + lengths[context])):
            known, word_before = place_of_word[after[window]], before[window]
            is_new = known < first_place
            place = np.uint64(size if is_new else known)
            size += is_new
            place_of_word[after[window]] = place
            contexts[place] = context
            occurrences[place] += 1
            adjusted[place] += is_top | (word_before == NOTHING_ID) | (word_before != last_before[place])
            last_before[place] = word_before
    return contexts[:size], occurrences[:size], adjusted[:size]
