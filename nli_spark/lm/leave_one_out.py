"""Exact leave-one-out scores for every smoothing method, by subtracting counts and not by rebuilding.

All the n-grams of some texts are numbered once. A model is then the counts of some of those texts. To score a
group of texts without itself, its counts are taken out, its probabilities are worked out straight from the
remaining counts, and its counts are put back. That takes time in proportion to the group alone.

It takes a hundredth of the time of rebuilding, or less (`python -m benchmarks.lm_scorers`).

The loops run over flat lists of n-grams, and not along each chain of suffixes. Their reads then do not wait
for each other, which is several times faster once the counts outgrow the processor's cache.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.arpa import LOWEST_LOG10
from nli_spark.lm.hash_table import ABSENT, Keys, find_slot, pair_key, slots_of
from nli_spark.lm.smoothing import METHODS, Floats, Method, back_off, discounted, discounts, spare_mass
from nli_spark.lm.symbols import Sentences, TokenScores, position_offsets
from nli_spark.settings.systems import Smoothing

Ints = NDArray[np.int32]
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]

# The first numbers of n-grams. The empty one is the context and the suffix of every unigram.
_EMPTY, _START, _END, _FIRST_WORD = range(4)
# The columns of `ngrams`. An n-gram's links and counts share a row, as reading one then fetches the others.
# From _TOTAL on they describe it as a context: the sum of its continuations' counts, and how many of those
# have a count of 1, of 2, and of 3 or more.
_SUFFIX, _CONTEXT, _LENGTH, _COUNT, _TOTAL, _ONES, _TWOS, _MORE = range(8)
# The columns of `back_offs`: the results of `smoothing.back_off`, and the `state` for which they hold.
_SCALE, _WEIGHT, _STATE = range(3)


class _Model(NamedTuple):
    """The counts of some texts, to which a text can be added and from which it can be taken out."""

    method: Method
    ngrams: Ints  # n-grams x columns
    counts_of_counts: Rows  # [n, k]: how many n-grams have the count k, for k from 1 to 4
    # Only the back-off forms have these. Context c is continued by continuations[bounds[c] : bounds[c + 1]].
    back_offs: Floats
    continuations: Ints
    bounds: Ints


class _Texts(NamedTuple):
    offsets: Rows  # by text: its first position, and one more entry
    unigram: Ints  # by position
    longest: Ints  # by position: the longest n-gram that ends there


class CountedTexts:
    """Texts whose n-grams are numbered once, and then serve any number of models, one at a time."""

    def __init__(self, texts: pa.Array | pa.ChunkedArray, order: int) -> None:
        """`texts` is a list<list<string>> array of escaped symbols. Rows are places in it."""
        sentences = Sentences.encode(pc.list_flatten(texts))
        unigrams = _FIRST_WORD + len(sentences.symbols)
        unigram = sentences.by_position(np.arange(_FIRST_WORD, unigrams, dtype=np.int32), _END)
        longest, links = _number_ngrams(unigram, unigrams, order)
        self._ngrams = np.pad(links, [(0, 0), (0, _MORE - _LENGTH)])
        self._texts, self._order = _Texts(position_offsets(texts), unigram, longest), order

    def score(self, members: Rows, groups: Rows, smoothing: Smoothing, scored: Rows) -> TokenScores:
        """Score each of `scored` under the model of `members`, less the members in its own group.

        `groups` has an entry for every text. The result is that of KenLM on an unpruned model of the
        remaining members. Where none remains, every position is unknown and has the log-probability -99.
        """
        members = members[np.argsort(groups[members], kind="stable")]
        starts, ends = (groups[members].searchsorted(groups[scored], side) for side in ("left", "right"))
        offsets = np.append(0, np.cumsum(np.diff(self._texts.offsets)[scored]))
        # Outsiders come first, and then one group after another.
        turns = np.column_stack([scored, offsets[:-1], starts, ends])[np.lexsort((starts, starts < ends))]
        found, unknown = np.empty(offsets[-1]), np.empty(offsets[-1], np.bool_)
        _score(self._new_model(METHODS[smoothing]), self._texts, members, turns, found, unknown)
        return TokenScores(np.log10(found, out=found)[None], unknown[None], offsets)

    def _new_model(self, method: Method) -> _Model:
        counts_of_counts, none = np.zeros((self._order + 1, 6), np.int64), np.zeros(0, np.int32)
        if method.interpolated:
            return _Model(method, self._ngrams, counts_of_counts, np.zeros((0, 3)), none, none)
        back_offs = np.zeros((len(self._ngrams), 3))
        return _Model(method, self._ngrams, counts_of_counts, back_offs, *self._continuations)

    @cached_property
    def _continuations(self) -> tuple[Ints, Ints]:
        context = self._ngrams[:, _CONTEXT]
        bounds = np.append(0, np.cumsum(np.bincount(context, minlength=len(context))))
        return np.argsort(context, kind="stable").astype(np.int32), bounds.astype(np.int32)


def _number_ngrams(unigram: Ints, unigrams: int, order: int) -> tuple[Ints, Ints]:
    """Each position's longest n-gram, and the columns of `ngrams` up to _LENGTH.

    N-grams are numbered as they first occur, each after its suffix. A text's rare ones thus lie together.
    """
    longest, position, size = np.empty_like(unigram), 0, unigrams
    # A longer n-gram's key is its context and its last word. The unigrams' are negative, and match none.
    keys, links = -1 - np.arange(size), np.zeros((size, _LENGTH + 1), np.int32)
    links[_START:, _LENGTH] = 1
    while position < len(unigram):
        room = (0, (1 << max(2 * size, 1 << 12).bit_length()) - len(keys))
        keys, links = np.pad(keys, room), np.pad(links, [room, (0, 0)])
        position, size = _add_ngrams(unigram, longest, position, order, keys, links, size)
    return longest, links[:size]


@njit(cache=True, nogil=True)
def _add_ngrams(
    unigram: Ints, longest: Ints, start: int, order: int, keys: Keys, links: Ints, size: int
) -> tuple[int, int]:
    """Go on from position `start` until the tables are full. Return the next position, and their size."""
    slots, new_contexts = slots_of(keys[:size], len(keys)), np.empty(order, np.int32)
    for position in range(start, len(unigram)):
        if size + order > len(keys):
            return position, size
        word = unigram[position]
        context = _START if position == 0 or unigram[position - 1] == _END else longest[position - 1]
        if links[context, _LENGTH] == order:
            context = links[context, _SUFFIX]
        # Down to the longest n-gram that is known, whose suffixes are then known too, and up again.
        ngram, new = word, 0
        while context != _EMPTY:
            known = slots[find_slot(slots, keys, pair_key(context, word))]
            if known != ABSENT:
                ngram = known
                break
            new_contexts[new] = context
            new += 1
            context = links[context, _SUFFIX]
        for step in range(new - 1, -1, -1):
            context = new_contexts[step]
            keys[size] = pair_key(context, word)
            links[size, _SUFFIX], links[size, _CONTEXT] = ngram, context
            links[size, _LENGTH] = links[context, _LENGTH] + 1
            slots[find_slot(slots, keys, keys[size])] = size
            ngram, size = size, size + 1
        longest[position] = ngram
    return len(unigram), size


@njit(cache=True, nogil=True)
def _score(model: _Model, texts: _Texts, members: Rows, turns: Rows, found: Floats, unknown: Mask) -> None:
    """Count the members, and fill in the probabilities of some texts and whether their words are unknown.

    `turns` (texts x 4) has each one's row, its start in the results, and where its group starts and ends in
    `members`. The group is taken out of the model until another one's turn comes.
    """
    ngrams, order = model.ngrams, len(model.counts_of_counts) - 1
    ngrams[:, _COUNT:] = 0
    _change_counts(model, texts, members, 1)
    left_out, last_end = members[:0], 0
    of_whole_model = np.empty(0)
    for row, start, group_start, group_end in turns:
        first, end = texts.offsets[row], texts.offsets[row + 1]
        if group_start < group_end:
            if group_end != last_end:
                _change_counts(model, texts, left_out, 1)
                left_out, last_end = members[group_start:group_end], group_end
                _change_counts(model, texts, left_out, -1)
            listed, suffix_places = _with_suffixes(texts.longest[first:end], ngrams, order)
            places = np.arange(len(listed) - (end - first), len(listed)).astype(np.int32)
            by_place = _probabilities(model, listed, suffix_places, group_end)
        else:
            if len(of_whole_model) == 0:  # Outsiders are many, so every n-gram is done once for them all.
                everything = np.arange(len(ngrams), dtype=np.int32)
                of_whole_model = _probabilities(model, everything, ngrams[:, _SUFFIX].copy(), -1)
            by_place, places = of_whole_model, texts.longest[first:end]
        for position, place in enumerate(places):
            found[start + position] = by_place[place]
            unknown[start + position] = ngrams[texts.unigram[first + position], _COUNT] == 0


@njit(cache=True, nogil=True)
def _change_counts(model: _Model, texts: _Texts, rows: Rows, step: int) -> None:
    """Add the texts of `rows` with a `step` of 1, or take them out with -1."""
    ngrams, counts_of_counts, adjusted = model.ngrams, model.counts_of_counts, model.method.adjusted
    for row in rows:
        changing = texts.longest[texts.offsets[row] : texts.offsets[row + 1]].copy()
        pending = len(changing)
        # Each pass changes some n-grams, and leaves in their place those of their suffixes that change too.
        while pending:
            kept = 0
            for place in range(pending):
                ngram = changing[place]
                context, n, before = ngrams[ngram, _CONTEXT], ngrams[ngram, _LENGTH], ngrams[ngram, _COUNT]
                after = before + step
                ngrams[ngram, _COUNT] = after
                ngrams[context, _TOTAL] += step
                ngrams[context, _TOTAL + min(before, 3)] -= before > 0
                ngrams[context, _TOTAL + min(after, 3)] += after > 0
                counts_of_counts[n, min(before, 5)] -= 1
                counts_of_counts[n, min(after, 5)] += 1
                changing[kept] = ngrams[ngram, _SUFFIX]
                # A suffix's adjusted count changes only when a longer n-gram appears or disappears.
                kept += (context != _EMPTY) & ((not adjusted) | (before == 0) | (after == 0))
            pending = kept


@njit(cache=True, nogil=True)
def _with_suffixes(longest: Ints, ngrams: Ints, order: int) -> tuple[Ints, Ints]:
    """The empty n-gram, all suffixes of `longest` and then those, with the place of each one's suffix."""
    width = len(longest)
    listed, suffix_places = np.zeros(order * width + 1, np.int32), np.zeros(order * width + 1, np.int32)
    for place in range(width):
        listed[len(listed) - width + place] = longest[place]
    for place in range(len(listed) - 1, width, -1):
        listed[place - width], suffix_places[place] = ngrams[listed[place], _SUFFIX], place - width
    return listed, suffix_places


@njit(cache=True, nogil=True, error_model="numpy")
def _probabilities(model: _Model, listed: Ints, suffix_places: Ints, state: int) -> Floats:
    """p(last word | context) for each listed n-gram, by the equations at the top of `smoothing`.

    The list starts with the empty n-gram, and has each other one after its suffix. `state` is a number other
    than 0 that changes when the counts do.
    """
    ngrams, back_offs = model.ngrams, model.back_offs
    formula, interpolated, _ = model.method
    taken_from, _ = discounts(model.method, model.counts_of_counts[:, 1:5])  # [n, count]
    # What the unigrams fall back on: an even share among the words and <unk>, or <unk> alone.
    found, words = np.empty(len(listed)), _types(ngrams, _EMPTY)
    found[0] = 1 / (words + 1) if interpolated else 1.0
    if words == 0:
        found[0] = 10.0**LOWEST_LOG10
    for place in range(1, len(listed)):
        ngram, shorter = listed[place], found[suffix_places[place]]
        context, n, count = ngrams[ngram, _CONTEXT], ngrams[ngram, _LENGTH], ngrams[ngram, _COUNT]
        total = float(ngrams[context, _TOTAL])
        if total == 0 or ngram == _EMPTY:
            found[place] = shorter
            continue
        ones, twos, more = ngrams[context, _ONES], ngrams[context, _TWOS], ngrams[context, _MORE]
        taken = taken_from[n, 1] * ones + taken_from[n, 2] * twos + taken_from[n, 3] * more
        share = discounted(formula, count, total, float(ones + twos + more), taken_from[n, min(count, 3)])
        spare = spare_mass(formula, total, float(ones + twos + more), taken)
        if interpolated:
            found[place] = share + spare * shorter
            continue
        if back_offs[context, _STATE] != state:
            seen_below = _seen_below(model, context, taken_from[n - 1]) if context != _EMPTY else 0.0
            back_offs[context, _SCALE], back_offs[context, _WEIGHT] = back_off(spare, seen_below)
            back_offs[context, _STATE] = state
        found[place] = share * back_offs[context, _SCALE] if count else back_offs[context, _WEIGHT] * shorter
    return found


@njit(cache=True, inline="always", error_model="numpy")
def _seen_below(model: _Model, context: int, taken_from: Floats) -> float:
    """Σ p(w | h') over the words that are seen after the context h, in the back-off form."""
    ngrams, shorter, mass = model.ngrams, model.ngrams[context, _SUFFIX], 0.0
    total, types = float(ngrams[shorter, _TOTAL]), _types(ngrams, shorter)
    for place in range(model.bounds[context], model.bounds[context + 1]):
        ngram = model.continuations[place]
        if ngrams[ngram, _COUNT]:
            count = ngrams[ngrams[ngram, _SUFFIX], _COUNT]
            mass += discounted(model.method.formula, count, total, types, taken_from[min(count, 3)])
    return mass * model.back_offs[shorter, _SCALE]


@njit(cache=True, nogil=True)
def _types(ngrams: Ints, context: int) -> float:
    return float(ngrams[context, _ONES] + ngrams[context, _TWOS] + ngrams[context, _MORE])
