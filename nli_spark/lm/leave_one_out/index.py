"""Numbers for all the n-grams of some texts, and the links between them. It holds no counts.

An n-gram's *suffix* drops its first symbol and its *context* its last. N-grams are numbered as they first
occur, each after its suffix, so that the rare ones of a text lie together in memory.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

ROOT = 0  # the empty n-gram: the context and the suffix of every unigram
SENTENCE_START = 1
SENTENCE_END = 2
_FIRST_WORD = 3
_MIXER = 0x2545F4914F6CDD1D

Ints = NDArray[np.int32]


class NgramIndex(NamedTuple):
    """A position is a symbol or a sentence's end."""

    offsets: NDArray[np.int64]  # by text: its first position, and one more entry
    unigram: Ints  # by position
    longest: Ints  # by position: the longest n-gram that ends there
    suffix: Ints  # by n-gram
    context: Ints  # by n-gram
    length: NDArray[np.int8]  # by n-gram


def index_ngrams(texts: pa.Array | pa.ChunkedArray, order: int) -> NgramIndex:
    """Index the n-grams, up to `order`, of a list<list<string>> array."""
    offsets, unigram, size = _number_symbols(texts)
    longest = np.empty_like(unigram)
    suffix, context, last = np.zeros((3, size), dtype=np.int32)
    length = np.minimum(np.arange(size), 1).astype(np.int8)
    position = 0
    while position < len(unigram):
        capacity = 1 << max(2 * size, 1 << 12).bit_length()
        room = (0, capacity - size)
        suffix, context, last = np.pad([suffix[:size], context[:size], last[:size]], [(0, 0), room])
        length = np.pad(length[:size], room)
        position, size = _add_ngrams(unigram, longest, position, order, suffix, context, last, length, size)
    return NgramIndex(offsets, unigram, longest, suffix[:size].copy(), context[:size].copy(), length[:size])


def _number_symbols(texts: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.int64], Ints, int]:
    """Each text's first position, each position's unigram, and how many numbers that takes."""
    sentences = pc.list_flatten(texts)
    encoded = pc.list_flatten(sentences).dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    ends = np.cumsum(pc.list_value_length(sentences).to_numpy(), dtype=np.int64)
    unigram = np.insert(encoded.indices.to_numpy() + np.int32(_FIRST_WORD), ends, SENTENCE_END)
    sentence_offsets = np.concatenate([[0], ends + np.arange(1, len(ends) + 1)])
    first_sentences = np.concatenate([[0], np.cumsum(pc.list_value_length(texts).to_numpy())])
    return sentence_offsets[first_sentences], unigram, _FIRST_WORD + len(encoded.dictionary)


@njit(cache=True)
def _add_ngrams(
    unigram: Ints,
    longest: Ints,
    start: int,
    order: int,
    suffix: Ints,
    context: Ints,
    last: Ints,
    length: NDArray[np.int8],
    size: int,
) -> tuple[int, int]:
    """Go on from position `start` until the columns are full. Return the next position, and their size."""
    table = np.zeros(2 * len(suffix), dtype=np.int32)
    for ngram in range(size):
        if length[ngram] > 1:
            table[_slot(table, context, last, context[ngram], last[ngram])] = ngram
    histories = np.empty(order, dtype=np.int32)
    for position in range(start, len(unigram)):
        if size + order > len(suffix):
            return position, size
        word = unigram[position]
        opens_sentence = position == 0 or unigram[position - 1] == SENTENCE_END
        history = SENTENCE_START if opens_sentence else longest[position - 1]
        if length[history] == order:
            history = suffix[history]
        # Down to the longest n-gram that is known, whose suffixes are then known too, and up again.
        ngram, new = word, 0
        while history != ROOT:
            known = table[_slot(table, context, last, history, word)]
            if known != ROOT:
                ngram = known
                break
            histories[new] = history
            history, new = suffix[history], new + 1
        for step in range(new - 1, -1, -1):
            history = histories[step]
            table[_slot(table, context, last, history, word)] = size
            suffix[size], context[size], last[size], length[size] = ngram, history, word, length[history] + 1
            ngram, size = size, size + 1
        longest[position] = ngram
    return len(unigram), size


@njit(cache=True)
def _slot(table: Ints, context: Ints, last: Ints, history: int, word: int) -> int:
    """Where the n-gram is, or belongs, in a table with linear probing."""
    mask = len(table) - 1
    slot = (((history * _MIXER + word) * _MIXER) >> 32) & mask
    while table[slot] != ROOT and (context[table[slot]] != history or last[table[slot]] != word):
        slot = (slot + 1) & mask
    return slot
