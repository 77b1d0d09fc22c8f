"""The ARPA text format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.lm.smoothing import Floats
from nli_spark.lm.vocabulary import Vocabulary, Windows

OPENING = b"\\data\\\n"
CLOSING = b"\n\\end\\\n"

_LINES_AT_ONCE = 1 << 15
# A logarithm is written as two looked-up pieces: the head "-2.718" and the tail "2818".
_HEAD_DECIMALS, _TAIL_DECIMALS = 3, 4
_LARGEST_LOG = 99
_HEADS = _LARGEST_LOG * 10**_HEAD_DECIMALS + 1  # of each sign
_TAILS = 10**_TAIL_DECIMALS


@dataclass(frozen=True)
class Lines:
    """Some lines of one section."""

    order: int
    count: int
    text: bytes


class LineWriter:
    """Writes lines with no loop over them: each is a few pieces of one table, which Arrow's `take` joins."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._pieces = pa.concat_arrays([_number_pieces(), _joined(vocabulary.symbols, " ")])

    def lines(self, ngrams: Windows, probabilities: Floats, weights: Floats | None) -> Iterator[Lines]:
        """The lines of some n-grams of one order. Those of the model's top order have no weights."""
        for start in range(0, len(probabilities), _LINES_AT_ONCE):
            block = slice(start, start + _LINES_AT_ONCE)
            yield self._block(
                ngrams[:, block], probabilities[block], None if weights is None else weights[block]
            )

    def _block(self, ngrams: Windows, probabilities: Floats, weights: Floats | None) -> Lines:
        order, count = ngrams.shape
        # KenLM refuses a positive log-probability, however small.
        columns = [*_number_columns(np.minimum(probabilities, 1))]
        columns += [words.astype(np.int32) + len(_number_pieces()) for words in ngrams[::-1]]
        if weights is not None:
            columns += _number_columns(weights)
        taken = pc.take(self._pieces, np.stack(columns, axis=1).ravel(), boundscheck=False)
        _, offsets, content = taken.buffers()
        ends = np.frombuffer(offsets, np.int64, len(taken) + 1)[1:].reshape(count, len(columns))
        text = np.frombuffer(content, np.uint8, ends[-1, -1])
        # Words and tails end in a space. Those that end a field get a tab instead, or the line's end.
        text[ends[:, 1] - 1] = text[ends[:, 1 + order] - 1] = ord("\t")
        text[ends[:, -1] - 1] = ord("\n")
        return Lines(order, count, text.tobytes())


def headings(counts: Sequence[int]) -> list[bytes]:
    """What stands before each order's lines, and then what ends the file."""
    # KenLM loads a unigram model only if it has an empty section of bigrams.
    declared = [*counts, 0] if len(counts) == 1 else counts
    header = "".join(f"ngram {order}={count}\n" for order, count in enumerate(declared, 1)).encode()
    titles = [f"\n\\{order}-grams:\n".encode() for order in range(1, len(declared) + 1)]
    titles[0] = OPENING + header + titles[0]
    return [*titles[: len(counts)], b"".join(titles[len(counts) :]) + CLOSING]


def ngram_counts(blocks: Sequence[Lines], order: int) -> list[int]:
    return [sum(lines.count for lines in blocks if lines.order == n) for n in range(1, order + 1)]


def arpa_text(blocks: Sequence[Lines], order: int) -> bytes:
    """A whole model, for one that fits in memory."""
    pieces = []
    for n, heading in enumerate(headings(ngram_counts(blocks, order)), 1):
        pieces += [heading, *(lines.text for lines in blocks if lines.order == n)]
    return b"".join(pieces)


def _number_columns(values: Floats) -> list[NDArray[np.int32]]:
    logs = np.log10(np.clip(values, 10.0**-_LARGEST_LOG, 10.0**_LARGEST_LOG))
    fixed = np.rint(logs * 10 ** (_HEAD_DECIMALS + _TAIL_DECIMALS)).astype(np.int32)
    magnitude = np.abs(fixed)
    head = magnitude // _TAILS
    return [head + (fixed >= 0) * np.int32(_HEADS), magnitude - head * _TAILS + 2 * _HEADS]


@cache
def _number_pieces() -> pa.Array:
    """Negative heads, positive heads, and tails."""
    whole, decimals = np.divmod(np.arange(_HEADS), 10**_HEAD_DECIMALS)
    heads = _joined(_digits(whole, 1), ".", _digits(decimals, _HEAD_DECIMALS))
    tails = _joined(_digits(np.arange(_TAILS), _TAIL_DECIMALS), " ")
    return pa.concat_arrays([_joined("-", heads), heads, tails])


def _digits(numbers: NDArray, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.large_string()), width, "0")


def _joined(*parts: pa.Array | str) -> pa.Array:
    typed = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*typed)
