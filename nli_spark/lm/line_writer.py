"""The lines of an ARPA file, from word ids and numbers.

Writing them is the largest part of an estimate. So text is copied in chunks of eight bytes, each of which the
next may partly overwrite, and a number is put together from two tables of digits.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.arpa import LOWEST_LOG10, Lines
from nli_spark.lm.counts import Integers, Windows
from nli_spark.lm.smoothing import Floats
from nli_spark.lm.symbols import Vocabulary

Bytes = NDArray[np.uint8]
Chunks = NDArray[np.uint64]

_LINES_AT_ONCE = 1 << 14
_NUMBER_WIDTH = 10
# A logarithm is a head, such as "-2.718", and a tail, such as "2818".
_HEADS_OF_ONE, _TAILS = 1_000, 10_000
_HEADS = -LOWEST_LOG10 * _HEADS_OF_ONE + 1  # of each sign
_SLACK = 16  # a copy may overshoot by this many bytes
_SPACE, _TAB, _LINE_END = b" \t\n"


class LineWriter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        _, offsets, content = vocabulary.symbols.buffers()
        self._offsets = np.frombuffer(offsets, np.int64, len(vocabulary) + 1).copy()
        self._spellings = _chunks(np.append(np.frombuffer(content, np.uint8), np.zeros(_SLACK, np.uint8)))

    def lines(self, ngrams: Windows, probabilities: Floats, weights: Floats | None) -> Iterator[Lines]:
        """The lines of some n-grams of one order. Those of the model's top order have no weights."""
        for start in range(0, len(probabilities), _LINES_AT_ONCE):
            block = slice(start, start + _LINES_AT_ONCE)
            words = np.ascontiguousarray(ngrams[:, block])
            # KenLM refuses a positive log-probability, however small.
            values = [np.minimum(probabilities[block], 1), *([] if weights is None else [weights[block]])]
            with np.errstate(divide="ignore"):
                logs = np.log10(values)
            size = _spelled_length(words, self._offsets) + words.size + logs.size * (_NUMBER_WIDTH + 1)
            text = np.empty(size + _SLACK, np.uint8)
            _write(text, _chunks(text), words, logs, self._offsets, self._spellings, *_digits())
            yield Lines(len(words), logs.shape[1], text[:size].tobytes())


def _chunks(content: Bytes) -> Chunks:
    """The same memory, as the eight bytes that start at each place."""
    return np.ndarray(len(content) - 7, np.uint64, content, strides=1)


@cache
def _digits() -> tuple[Chunks, Chunks]:
    """The heads, first those of zero and above and then the negative ones, and the tails."""
    wholes = np.array([f"{sign}{whole}." for sign in ("", "-") for whole in range(1 - LOWEST_LOG10)], "S4")
    decimals = np.array([f"{digits:03}" for digits in range(_HEADS_OF_ONE)], "S3")
    heads = np.strings.add(wholes[:, None], decimals).astype("S8").reshape(2, -1)[:, :_HEADS]
    tails = np.array([f"{digits:04}0000" for digits in range(_TAILS)], "S8")
    return heads.ravel().view(np.uint64), tails.view(np.uint64)


@njit(cache=True, nogil=True)
def _spelled_length(ngrams: Windows, offsets: Integers) -> int:
    length = 0
    for word in ngrams.ravel():
        length += offsets[word + np.uint64(1)] - offsets[word]
    return length


@njit(cache=True, inline="always")
def _write_number(out: Chunks, at: int, log10: float, heads: Chunks, tails: Chunks) -> int:
    magnitude = np.int64(min(abs(log10), -LOWEST_LOG10) * (_HEADS_OF_ONE * _TAILS) + 0.5)
    head, is_negative = magnitude // _TAILS, (log10 < 0) & (magnitude > 0)
    out[np.uint64(at)] = heads[np.uint64(head + is_negative * _HEADS)]
    head_width = 5 + is_negative + (head >= 10 * _HEADS_OF_ONE)
    out[np.uint64(at + head_width)] = tails[np.uint64(magnitude - head * _TAILS)]
    return at + _NUMBER_WIDTH


@njit(cache=True, nogil=True)
def _write(
    text: Bytes,
    out: Chunks,
    ngrams: Windows,
    logs: Floats,
    offsets: Integers,
    spellings: Chunks,
    heads: Chunks,
    tails: Chunks,
) -> None:
    """Fill `text`, which `out` is as chunks. `logs` has the probabilities, and may have the weights."""
    at = 0
    for line in range(ngrams.shape[1]):
        at = _write_number(out, at, logs[0, line], heads, tails)
        separator = _TAB
        for row in range(len(ngrams) - 1, -1, -1):
            text[np.uint64(at)], separator = separator, _SPACE
            word = ngrams[np.uint64(row), line]
            start, end, at = offsets[word], offsets[word + np.uint64(1)], at + 1
            while True:
                out[np.uint64(at)] = spellings[np.uint64(start)]
                out[np.uint64(at + 8)] = spellings[np.uint64(start + 8)]
                if end - start <= _SLACK:
                    break
                start, at = start + _SLACK, at + _SLACK
            at += end - start
        if len(logs) > 1:
            text[np.uint64(at)] = _TAB
            at = _write_number(out, at + 1, logs[1, line], heads, tails)
        text[np.uint64(at)] = _LINE_END
        at += 1
