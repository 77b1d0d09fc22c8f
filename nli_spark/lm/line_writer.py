"""The lines of an ARPA file, from word ids and numbers."""

from collections.abc import Iterator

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
_WIDEST_NUMBER = len("-99.0000000")
_CHUNK = 8  # Text is copied this many bytes at a time, and what follows overwrites the excess.
_WHOLES = np.array([f"{whole}." for whole in range(100)], "S8").view(np.uint64)
_FOUR_DIGITS = np.array([f"{digits:04}" for digits in range(10_000)], "S8").view(np.uint64)
_SPACE, _TAB, _LINE_END, _MINUS = b" \t\n-"


class LineWriter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        _, offsets, content = vocabulary.symbols.buffers()
        self._offsets = np.frombuffer(offsets, np.int64, len(vocabulary) + 1).copy()
        self._lengths = np.diff(self._offsets)
        self._spellings = _chunks(np.append(np.frombuffer(content, np.uint8), np.zeros(2 * _CHUNK, np.uint8)))

    def lines(self, ngrams: Windows, probabilities: Floats, weights: Floats | None) -> Iterator[Lines]:
        """The lines of some n-grams of one order. Those of the model's top order have no weights."""
        for start in range(0, len(probabilities), _LINES_AT_ONCE):
            block = slice(start, start + _LINES_AT_ONCE)
            words = np.ascontiguousarray(ngrams[:, block])
            # KenLM refuses a positive log-probability, however small.
            values = [np.minimum(probabilities[block], 1), *([] if weights is None else [weights[block]])]
            with np.errstate(divide="ignore"):
                logs = np.log10(values).clip(LOWEST_LOG10, -LOWEST_LOG10)
            room = self._lengths.take(words).sum() + words.size + logs.size * (_WIDEST_NUMBER + 1)
            text = np.empty(room + 2 * _CHUNK, np.uint8)
            size = _write(text, _chunks(text), words, logs, self._offsets, self._spellings)
            yield Lines(len(words), logs.shape[1], text[:size].tobytes())


def _chunks(content: Bytes) -> Chunks:
    """The same memory, as the chunk that starts at each place."""
    return np.ndarray(len(content) - _CHUNK + 1, np.uint64, content, strides=1)


@njit(cache=True, error_model="numpy")
def _write_number(out: Chunks, at: int, number: float) -> int:
    """Write a number of under 100 with seven decimals at a place, and return the place after it."""
    digits = int(abs(number) * 10**7 + 0.5)
    whole, decimals = digits // 10**7, digits % 10**7
    out[np.uint64(at)] = _MINUS
    at += (number < 0) & (digits > 0)
    out[np.uint64(at)] = _WHOLES[whole]
    at += 2 + (whole >= 10)
    out[np.uint64(at)] = _FOUR_DIGITS[decimals // 1000]
    out[np.uint64(at + 4)] = _FOUR_DIGITS[decimals % 1000 * 10]
    return at + 7


@njit(cache=True, nogil=True)
def _write(
    text: Bytes, out: Chunks, ngrams: Windows, logs: Floats, offsets: Integers, spellings: Chunks
) -> int:
    """Fill `text`, which `out` is as chunks, and return its size. `logs` is 1 or 2 x lines."""
    at = 0
    for line in range(ngrams.shape[1]):
        at = _write_number(out, at, logs[0, line])
        separator = _TAB
        for row in range(len(ngrams) - 1, -1, -1):
            word = ngrams[np.uint64(row), line]
            start, length = offsets[word], offsets[word + np.uint64(1)] - offsets[word]
            text[np.uint64(at)] = separator
            separator = _SPACE
            done = 0
            while done < length:  # Two chunks hold nearly every word, so the processor foresees this branch.
                out[np.uint64(at + 1 + done)] = spellings[np.uint64(start + done)]
                out[np.uint64(at + 1 + done + _CHUNK)] = spellings[np.uint64(start + done + _CHUNK)]
                done += 2 * _CHUNK
            at += 1 + length
        if len(logs) > 1:
            text[np.uint64(at)] = _TAB
            at = _write_number(out, at + 1, logs[1, line])
        text[np.uint64(at)] = _LINE_END
        at += 1
    return at
