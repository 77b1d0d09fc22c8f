"""Several ARPA models as one table, so that a text is looked up once and not once in each of them.

It gives KenLM's scores, and is kept beside it because stored ensembles hold these tables and must score with
no KenLM. Under 11 models it takes a quarter of KenLM's time (`python -m benchmarks.lm_scorers`).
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

from nli_spark.lm.arpa import read_arpa
from nli_spark.lm.hash_table import ABSENT, Keys, Slots, find_slot, slots_of
from nli_spark.lm.symbols import Sentences, TokenScores, position_offsets
from nli_spark.storage.arrays import Arrays

Ints = NDArray[np.int32]
Values = NDArray[np.float32]

_UNKNOWN, _START, _END = range(3)  # as `read_arpa` numbers them


@dataclass(frozen=True)
class JointModel:
    """The n-grams of all the models are numbered: first the symbols, and then the longer ones.

    Each has an entry for every model that lists it. No longer n-gram may have <unk> in it, which rules out
    models of a limited vocabulary. Stored models hold these fields as they are.
    """

    symbols: NDArray[np.uint8]  # in UTF-8, with a space between two
    order: int
    codes: Keys  # of each longer n-gram: its context's number times the number of symbols, plus its last
    starts: Ints  # of each n-gram's entries, and the end of the last
    models: NDArray[np.unsignedinteger]  # by entry
    log10: Values  # by entry
    back_offs: Values  # by entry

    @classmethod
    def of(cls, arpas: Sequence[bytes]) -> Self:
        """From the content of ARPA files."""
        symbols: dict[str, int] = {}
        sections, words, owners = [], [], []
        for owner, content in enumerate(arpas):
            model = read_arpa(content, "A language model")
            numbers = np.array([symbols.setdefault(symbol, len(symbols)) for symbol in model.symbols])
            for section in model.sections:
                sections.append(section)
                words.append(numbers[section.ids].ravel())
                owners.append(owner)
        sizes, orders = zip(*(section.ids.shape for section in sections), strict=True)
        lengths = np.repeat(orders, sizes)
        numbers, codes = _numbered(np.concatenate(words), lengths, len(symbols))
        by_ngram = np.argsort(numbers, kind="stable")
        entries = np.bincount(numbers, minlength=len(symbols) + len(codes))
        return cls(
            symbols=np.frombuffer(" ".join(symbols).encode(), np.uint8),
            order=int(lengths.max()),
            codes=codes,
            starts=np.append(0, np.cumsum(entries)).astype(np.int32),
            models=np.repeat(owners, sizes).astype(np.min_scalar_type(len(arpas)))[by_ngram],
            log10=np.concatenate([section.log10 for section in sections])[by_ngram],
            back_offs=np.concatenate([section.back_offs for section in sections])[by_ngram],
        )

    def score(self, texts: pa.Array) -> TokenScores:
        """Score a list<list<string>> array of escaped symbols under each model."""
        sentences, numbers = Sentences.encode(pc.list_flatten(texts)), self._symbol_numbers
        distinct = [numbers.get(symbol, _UNKNOWN) for symbol in sentences.symbols.to_pylist()]
        positions = sentences.by_position(np.array(distinct, dtype=np.int32), _END)
        ngrams = _ngrams_ending_at(positions, self.order, len(numbers), self.codes, self._slots)
        log10, unknown = _backed_off(ngrams, self.starts, self.models, self.log10, self.back_offs)
        return TokenScores(log10, unknown, position_offsets(texts))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{**arrays, "order": int(arrays["order"])})  # type: ignore[arg-type]

    @cached_property
    def _symbol_numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols.tobytes().decode().split(" "))}

    @cached_property
    def _slots(self) -> Slots:
        return slots_of(self.codes, len(self.codes))


def _numbered(words: Keys, lengths: Keys, symbol_count: int) -> tuple[Keys, Keys]:
    """The number of each n-gram, whose words lie end to end, and the codes of those longer than a symbol."""
    starts = np.cumsum(lengths) - lengths
    numbers, codes = words[starts], np.empty(0, np.int64)
    for length in range(2, lengths.max() + 1):
        longer = np.flatnonzero(lengths >= length)
        encoded = pa.array(numbers[longer] * symbol_count + words[starts[longer] + length - 1])
        encoded = encoded.dictionary_encode()
        numbers[longer] = symbol_count + len(codes) + encoded.indices.to_numpy()
        codes = np.append(codes, encoded.dictionary.to_numpy())
    return numbers, codes


@njit(cache=True, nogil=True)
def _ngrams_ending_at(positions: Ints, order: int, symbol_count: int, codes: Keys, slots: Slots) -> Ints:
    """At [i, n - 1], the numbers of the n-gram that ends at position i and of its context, or ABSENT."""
    found = np.full((len(positions), order, 2), ABSENT, dtype=np.int32)
    found[:, 0, 0] = positions
    for n in range(1, order):
        for position in range(len(positions)):
            if position == 0 or positions[position - 1] == _END:
                context = _START if n == 1 else ABSENT
            else:
                context = found[position - 1, n - 1, 0]
            if context != ABSENT:
                code = np.int64(context) * symbol_count + positions[position]
                place = slots[find_slot(slots, codes, code)]
                found[position, n, 0] = ABSENT if place == ABSENT else symbol_count + place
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
            if context != ABSENT:
                for entry in range(starts[context], starts[context + 1]):
                    scores[position, models[entry]] += back_offs[entry]
            if ngram > _UNKNOWN:
                for entry in range(starts[ngram], starts[ngram + 1]):
                    scores[position, models[entry]] = log10[entry]
                    unknown[position, models[entry]] = False
    return scores.T, unknown.T
