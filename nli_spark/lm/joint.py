"""Several ARPA models as one table, so that a text is looked up once and not once in each of them.

It gives KenLM's scores. KenLM's Python module hands them over one at a time, which under the models of a
dozen L1s takes several times as long as all the rest of scoring.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.symbols import END, START, UNKNOWN
from nli_spark.lm.token_scores import TokenScores
from nli_spark.lm.vocabulary import Sentences
from nli_spark.storage.arrays import Arrays

Ints = NDArray[np.int32]
Codes = NDArray[np.int64]
Values = NDArray[np.float32]

_UNKNOWN, _START, _END = range(3)
_ABSENT = -1
_MIXER = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class JointModel:
    """For models with no n-gram that has <unk> in it, which is all but those of a capped vocabulary.

    The n-grams of all the models are numbered: first the symbols, and then the longer ones. Each has an
    entry for every model that lists it.
    """

    symbols: NDArray[np.uint8]  # in UTF-8, with a space between two
    order: int
    codes: Codes  # of each longer n-gram: its context's number times the number of symbols, plus its last
    starts: Ints  # of each n-gram's entries, and the end of the last
    models: NDArray[np.unsignedinteger]  # by entry
    log10: Values
    back_offs: Values

    @classmethod
    def of(cls, arpas: Sequence[bytes]) -> Self:
        """From the content of files that our estimator wrote."""
        lines = [pc.split_pattern(pa.array([arpa], pa.large_binary()), "\n").flatten() for arpa in arpas]
        listed = [own.filter(pc.match_substring(own, "\t")).cast(pa.large_string()) for own in lines]
        fields = pc.split_pattern(pa.concat_arrays(listed), "\t")
        ngrams = pc.split_pattern(pc.list_element(fields, 1), " ")
        reserved = pa.array([UNKNOWN, START, END], pa.large_string())
        encoded = pa.concat_arrays([reserved, ngrams.flatten()]).dictionary_encode()
        numbers, codes = _numbered(
            encoded.indices.to_numpy()[len(reserved) :], ngrams.offsets.to_numpy(), len(encoded.dictionary)
        )
        back_offs = np.zeros(len(numbers), np.float32)
        has_back_off = pc.list_value_length(fields).to_numpy() > 2
        back_offs[has_back_off] = pc.list_slice(fields, 2, 3).flatten().cast(pa.float32()).to_numpy()
        models = np.repeat(
            np.arange(len(arpas), dtype=np.min_scalar_type(len(arpas))), list(map(len, listed))
        )
        by_ngram = np.argsort(numbers, kind="stable")
        sizes = np.bincount(numbers, minlength=len(encoded.dictionary) + len(codes))
        return cls(
            symbols=np.frombuffer(" ".join(encoded.dictionary.to_pylist()).encode(), np.uint8),
            order=pc.max(pc.list_value_length(ngrams)).as_py(),
            codes=codes,
            starts=np.append(0, np.cumsum(sizes)).astype(np.int32),
            models=models[by_ngram],
            log10=pc.list_element(fields, 0).cast(pa.float32()).to_numpy()[by_ngram],
            back_offs=back_offs[by_ngram],
        )

    def score(self, texts: pa.Array) -> TokenScores:
        """Score a list<list<string>> array of escaped symbols under each model."""
        sentences, numbers = Sentences.encode(texts.flatten()), self._symbol_numbers
        distinct = [numbers.get(symbol, _UNKNOWN) for symbol in sentences.symbols.to_pylist()]
        symbols = np.array(distinct, dtype=np.int32)[sentences.indices]
        positions = np.insert(symbols, np.cumsum(sentences.lengths), _END)
        ngrams = _ngrams_ending_at(positions, self.order, len(numbers), self.codes, self._slots)
        log10, unknown = _backed_off(ngrams, self.starts, self.models, self.log10, self.back_offs)
        sentence_ends = np.cumsum(sentences.lengths + 1, dtype=np.int64)
        text_ends = np.cumsum(pc.list_value_length(texts).fill_null(0).to_numpy(), dtype=np.int64)
        return TokenScores(log10, unknown, np.append(0, sentence_ends)[np.append(0, text_ends)])

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(getattr(self, name)) for name in self.__dataclass_fields__}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{**arrays, "order": int(arrays["order"])})  # type: ignore[arg-type]

    @cached_property
    def _symbol_numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols.tobytes().decode().split(" "))}

    @cached_property
    def _slots(self) -> Ints:
        slots = np.full(2 << (len(self.codes) + 1).bit_length(), _ABSENT, dtype=np.int32)
        _fill(slots, self.codes)
        return slots


def _numbered(symbols: Ints, offsets: Ints, symbol_count: int) -> tuple[Codes, Codes]:
    """The number of each listed n-gram, and the codes of those numbers that are no single symbol's."""
    lengths, numbers = np.diff(offsets), symbols[offsets[:-1]].astype(np.int64)
    codes = np.empty(0, np.int64)
    for length in range(2, lengths.max() + 1):
        longer = np.flatnonzero(lengths >= length)
        encoded = pa.array(numbers[longer] * symbol_count + symbols[offsets[longer] + length - 1])
        encoded = encoded.dictionary_encode()
        numbers[longer] = symbol_count + len(codes) + encoded.indices.to_numpy()
        codes = np.append(codes, encoded.dictionary.to_numpy())
    return numbers, codes


@njit(cache=True, inline="always")
def _slot(slots: Ints, codes: Codes, code: int) -> int:
    """Where a code is, or belongs, in a table with linear probing."""
    slot = ((code * _MIXER) >> 32) & (len(slots) - 1)
    while slots[slot] != _ABSENT and codes[slots[slot]] != code:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@njit(cache=True)
def _fill(slots: Ints, codes: Codes) -> None:
    for place, code in enumerate(codes):
        slots[_slot(slots, codes, code)] = place


@njit(cache=True, nogil=True)
def _ngrams_ending_at(positions: Ints, order: int, symbol_count: int, codes: Codes, slots: Ints) -> Ints:
    """At [i, n - 1], the numbers of the n-gram that ends at position i and of its context, or _ABSENT."""
    found = np.full((len(positions), order, 2), _ABSENT, dtype=np.int32)
    found[:, 0, 0] = positions
    for n in range(1, order):
        for position in range(len(positions)):
            if position == 0 or positions[position - 1] == _END:
                context = _START if n == 1 else _ABSENT
            else:
                context = found[position - 1, n - 1, 0]
            if context != _ABSENT:
                place = slots[_slot(slots, codes, np.int64(context) * symbol_count + positions[position])]
                found[position, n, 0] = _ABSENT if place == _ABSENT else symbol_count + place
                found[position, n, 1] = context
    return found


@njit(cache=True, nogil=True)
def _backed_off(
    ngrams: Ints, starts: Ints, models: NDArray[np.unsignedinteger], log10: Values, back_offs: Values
) -> tuple[Values, NDArray[np.bool_]]:
    """From the unigram up: a model takes an n-gram's own probability, or else adds its context's back-off."""
    of_unknown = log10[starts[_UNKNOWN] : starts[_UNKNOWN + 1]]
    scores = np.empty((len(ngrams), len(of_unknown)), dtype=np.float32)
    unknown = np.ones(scores.shape, dtype=np.bool_)
    for position in range(len(ngrams)):
        for model in range(len(of_unknown)):
            scores[position, model] = of_unknown[model]
        for n in range(ngrams.shape[1]):
            ngram, context = ngrams[position, n, 0], ngrams[position, n, 1]
            if context != _ABSENT:
                for entry in range(starts[context], starts[context + 1]):
                    scores[position, models[entry]] += back_offs[entry]
            if ngram > _UNKNOWN:
                for entry in range(starts[ngram], starts[ngram + 1]):
                    scores[position, models[entry]] = log10[entry]
                    unknown[position, models[entry]] = False
    return scores.T, unknown.T
