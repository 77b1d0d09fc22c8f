"""Exact leave-one-out scores for every smoothing method, by subtracting counts and not by rebuilding.

All the n-grams of some texts are numbered once. A model is then the counts of some of those texts. To score a
group of texts without itself, its counts are taken out, its probabilities are worked out straight from the
remaining counts, and its counts are put back. That takes time in proportion to the group alone.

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
from nli_spark.settings.lm import Smoothing

Ints = NDArray[np.int32]
Rows = NDArray[np.int64]

# The first numbers of n-grams. The empty one is the context and the suffix of every unigram.
_EMPTY, _START, _END, _FIRST_WORD = range(4)
# The columns of `ngrams`. An n-gram's links and counts share a row, as reading one then fetches the others.
# From _TOTAL on they describe it as a context: the sum of its continuations' counts, and how many of those
# have a count of 1, of 2, and of 3 or more.
_SUFFIX, _CONTEXT, _LENGTH, _COUNT, _TOTAL, _ONES, _TWOS, _MORE = range(8)
# The columns of `back_offs`: the results of `smoothing.back_off`, and the turn for which they hold.
_SCALE, _WEIGHT, _TURN = range(3)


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
        longest, self._ngrams = _number_ngrams(unigram, unigrams, order)
        self._texts, self._order = _Texts(position_offsets(texts), unigram, longest), order

    def score(self, members: Rows, groups: Rows, smoothing: Smoothing, scored: Rows) -> TokenScores:
        """Score each of `scored` under the model of `members`, less the members in its own group.

        `groups` has an entry for every text. The result is that of KenLM on an unpruned model of the
        remaining members. Where none remains, every position is unknown and has the log-probability -99.
        """
        members, scored, groups = (
            np.asarray(members, np.int64),
            np.asarray(scored, np.int64),
            np.asarray(groups),
        )
        model = self._empty_model(METHODS[smoothing])
        _change_counts(model, self._texts, members, 1)
        offsets = np.append(0, np.cumsum(np.diff(self._texts.offsets)[scored]))
        found = np.empty(offsets[-1]), np.empty(offsets[-1], np.bool_)

        is_inside = np.isin(groups[scored], groups[members])
        if not is_inside.all():
            _score_outsiders(model, self._texts, scored[~is_inside], offsets[:-1][~is_inside], *found)
        inside = np.flatnonzero(is_inside)
        inside = inside[np.argsort(groups[scored[inside]], kind="stable")]
        members = members[np.argsort(groups[members], kind="stable")]
        turns = np.unique(groups[scored[inside]])
        ranges = np.hstack([_ranges(groups[members], turns), _ranges(groups[scored[inside]], turns)])
        _score_groups(model, self._texts, ranges, members, scored[inside], offsets[inside], *found)
        probabilities, unknown = found
        return TokenScores(np.log10(probabilities, out=probabilities)[None], unknown[None], offsets)

    def _empty_model(self, method: Method) -> _Model:
        _clear_counts(self._ngrams)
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


def _ranges(sorted_groups: Rows, groups: Rows) -> Rows:
    """Where each group starts and ends: groups x 2."""
    return np.column_stack([sorted_groups.searchsorted(groups), sorted_groups.searchsorted(groups, "right")])


def _number_ngrams(unigram: Ints, unigrams: int, order: int) -> tuple[Ints, Ints]:
    """Each position's longest n-gram, and the table `ngrams` with no counts.

    N-grams are numbered as they first occur, each after its suffix. A text's rare ones thus lie together.
    """
    longest, position, size = np.empty_like(unigram), 0, unigrams
    # A longer n-gram's key is its context and its last word. The unigrams' are negative, and match none.
    keys, suffix, length = -1 - np.arange(size), np.zeros(size, np.int32), np.arange(size).clip(max=1)
    length = length.astype(np.int8)
    while position < len(unigram):
        room = (0, (1 << max(2 * size, 1 << 12).bit_length()) - size)
        keys, suffix, length = (np.pad(column[:size], room) for column in (keys, suffix, length))
        position, size = _add_ngrams(unigram, longest, position, order, keys, suffix, length, size)
    ngrams = np.zeros((size, _MORE + 1), np.int32)
    ngrams[:, _SUFFIX], ngrams[:, _LENGTH] = suffix[:size], length[:size]
    ngrams[unigrams:, _CONTEXT] = keys[unigrams:size] >> 32
    return longest, ngrams


@njit(cache=True, nogil=True)
def _add_ngrams(
    unigram: Ints, longest: Ints, start: int, order: int, keys: Keys, suffix: Ints, length: NDArray, size: int
) -> tuple[int, int]:
    """Go on from position `start` until the columns are full. Return the next position, and their size."""
    slots, new_contexts = slots_of(keys[:size], len(keys)), np.empty(order, np.int32)
    for position in range(start, len(unigram)):
        if size + order > len(keys):
            return position, size
        word = unigram[position]
        context = _START if position == 0 or unigram[position - 1] == _END else longest[position - 1]
        if length[context] == order:
            context = suffix[context]
        # Down to the longest n-gram that is known, whose suffixes are then known too, and up again.
        ngram, new = word, 0
        while context != _EMPTY:
            known = slots[find_slot(slots, keys, pair_key(context, word))]
            if known != ABSENT:
                ngram = known
                break
            new_contexts[new], new = context, new + 1
            context = suffix[context]
        for step in range(new - 1, -1, -1):
            context = new_contexts[step]
            keys[size], suffix[size], length[size] = pair_key(context, word), ngram, length[context] + 1
            slots[find_slot(slots, keys, keys[size])] = size
            ngram, size = size, size + 1
        longest[position] = ngram
    return len(unigram), size


@njit(cache=True, nogil=True)
def _clear_counts(ngrams: Ints) -> None:
    for ngram in range(len(ngrams)):
        for column in range(_COUNT, _MORE + 1):
            ngrams[ngram, column] = 0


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
def _score_outsiders(
    model: _Model, texts: _Texts, rows: Rows, starts: Rows, probabilities: Floats, unknown: NDArray[np.bool_]
) -> None:
    """Score texts under the whole model, each from its start in the results. Every n-gram is done once."""
    ngrams = model.ngrams
    found = _probabilities(model, np.arange(len(ngrams), dtype=np.int32), ngrams[:, _SUFFIX].copy(), -1)
    for number, row in enumerate(rows):
        shift = starts[number] - texts.offsets[row]
        for position in range(texts.offsets[row], texts.offsets[row + 1]):
            probabilities[shift + position] = found[texts.longest[position]]
            unknown[shift + position] = ngrams[texts.unigram[position], _COUNT] == 0


@njit(cache=True, nogil=True)
def _score_groups(
    model: _Model,
    texts: _Texts,
    ranges: Rows,
    members: Rows,
    rows: Rows,
    starts: Rows,
    probabilities: Floats,
    unknown: NDArray[np.bool_],
) -> None:
    """The same for texts whose group is in the model. Each group in turn is taken out and put back.

    `ranges` (groups x 4) has where each group starts and ends in `members`, and then in `rows`.
    """
    ngrams, order = model.ngrams, len(model.counts_of_counts) - 1
    for turn in range(len(ranges)):
        left_out = members[ranges[turn, 0] : ranges[turn, 1]]
        _change_counts(model, texts, left_out, -1)
        for number in range(ranges[turn, 2], ranges[turn, 3]):
            first, end = texts.offsets[rows[number]], texts.offsets[rows[number] + 1]
            listed, suffix_places = _with_suffixes(texts.longest[first:end], ngrams, order)
            found, shift = _probabilities(model, listed, suffix_places, turn + 1), starts[number] - first
            for position in range(first, end):
                probabilities[shift + position] = found[len(found) - end + position]
                unknown[shift + position] = ngrams[texts.unigram[position], _COUNT] == 0
        _change_counts(model, texts, left_out, 1)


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
def _probabilities(model: _Model, listed: Ints, suffix_places: Ints, turn: int) -> Floats:
    """p(last word | context) for each listed n-gram, by the equations at the top of `smoothing`.

    The list starts with the empty n-gram, and has each other one after its suffix.
    """
    ngrams, back_offs, (formula, interpolated, _) = model.ngrams, model.back_offs, model.method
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
        if back_offs[context, _TURN] != turn:
            seen_below = _seen_below(model, context, taken_from[n - 1]) if context != _EMPTY else 0.0
            back_offs[context, _SCALE], back_offs[context, _WEIGHT] = back_off(spare, seen_below)
            back_offs[context, _TURN] = turn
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
