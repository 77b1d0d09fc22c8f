"""Which words are expected in a token's place, as "at" may be where a learner has written "in"."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.features.general_text import GeneralText
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.hashing import Keys, Positions, offsets_of, pair_keys, string_keys
from nli_spark.features.tokens import EDGE, Ints, TokenFeatures, Tokens, packed, unpacked
from nli_spark.storage.arrays import Arrays

Codes = NDArray[np.int64]
_LIKELIEST = 6
_UNKNOWN = -2
_CONTEXT_KINDS = 4
_TEXTS_AT_ONCE = 500
# Of general text. The rarer ones would make the model far larger, and are seldom met.
_MOST_TRIGRAMS = 300_000


@dataclass(frozen=True)
class Substitutions:
    """The token at `places[i]` stands where `expected[i]` has `probabilities[i]` in one of its contexts."""

    places: Positions
    expected: Ints  # places in `Expectations.words`
    probabilities: NDArray[np.float32]


@dataclass(frozen=True)
class Expectations:
    """The likeliest words after a word, before a word, after two words, and between two."""

    words: list[str]
    contexts: Codes  # ascending
    starts: Ints  # of each context's words, and the end of the last
    expected: Ints
    probabilities: NDArray[np.float32]

    @classmethod
    def fit(cls, tokens: Tokens, general: GeneralText | None) -> Self:
        """From the essays' own tokens. General text, if there is any, weighs as much as all of them."""
        numbers, words = tokens.numbers, {word: number for number, word in enumerate(tokens.words)}
        size = len(words.keys() | set(general.words if general else ()))
        codes = _codes_around(tokens, numbers, size).T.ravel()
        targets, weights = np.tile(numbers, _CONTEXT_KINDS), np.ones(len(codes))
        if general:
            joint = np.array([*(words.setdefault(word, len(words)) for word in general.words), EDGE])
            commonest = np.argsort(-general.trigram_shares, kind="stable")[:_MOST_TRIGRAMS]
            first, second, third = joint[general.trigrams[:, commonest]]
            of_third, of_second = (
                _context_codes(first, second, third, size),
                _context_codes(first, first, third, size),
            )
            codes = np.concatenate([codes, of_third[:, 0], of_second[:, 1], of_third[:, 2], of_second[:, 3]])
            targets = np.concatenate([targets, third, second, third, second])
            uses = general.trigram_shares[commonest] * len(numbers)
            weights = np.append(weights, np.tile(uses, _CONTEXT_KINDS))
        is_word = targets != EDGE
        return cls(list(words), *_likeliest(codes[is_word], targets[is_word], weights[is_word], size))

    def substitutions(self, tokens: Tokens) -> Substitutions:
        """Each expected word that differs from the written one."""
        known = np.array([self._numbers.get(word, _UNKNOWN) for word in tokens.words], dtype=np.int32)
        written = known[tokens.numbers]
        encoded = pa.array(_codes_around(tokens, written, len(self.words)).ravel()).dictionary_encode()
        codes = encoded.dictionary.to_numpy()
        found = np.searchsorted(self.contexts, codes).clip(max=len(self.contexts) - 1)
        sizes = np.where(self.contexts[found] == codes, self.starts[found + 1] - self.starts[found], 0)
        starts, sizes = (values[encoded.indices.to_numpy()] for values in (self.starts[found], sizes))
        entries = (starts - offsets_of(sizes)[:-1]).repeat(sizes) + np.arange(sizes.sum())
        places = (np.arange(len(sizes)) // _CONTEXT_KINDS).repeat(sizes)
        differs = self.expected[entries] != written[places]
        return Substitutions(
            places[differs], self.expected[entries[differs]], self.probabilities[entries[differs]]
        )

    def features(self, tokens: Tokens) -> TokenFeatures:
        """One for each pair of an expected and a written word."""
        found = self.substitutions(tokens)
        written = string_keys(pa.array(tokens.words, pa.string()))[tokens.numbers[found.places]]
        return TokenFeatures(
            found.places, pair_keys(self._keys[found.expected], written), found.probabilities
        )

    def count(self, texts: pa.Array) -> NgramCounts:
        """The features of each text of a `tokens` column, a few texts at a time: a token has up to 24."""
        blocks = (
            Tokens.of(texts[start:][:_TEXTS_AT_ONCE]) for start in range(0, len(texts) + 1, _TEXTS_AT_ONCE)
        )
        return NgramCounts.stacked([self.features(tokens).by_text(tokens) for tokens in blocks], min_count=0)

    def to_arrays(self) -> Arrays:
        tables = ("contexts", "starts", "expected", "probabilities")
        return {**packed(self.words), **{name: getattr(self, name) for name in tables}}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        words = unpacked(arrays["characters"], arrays["word_ends"])
        return cls(words, arrays["contexts"], arrays["starts"], arrays["expected"], arrays["probabilities"])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _keys(self) -> Keys:
        return string_keys(pa.array(self.words, pa.string()))


def _codes_around(tokens: Tokens, numbers: Ints, words: int) -> Codes:
    two_before, before, after = (tokens.neighbours(numbers, distance) for distance in (-2, -1, 1))
    return _context_codes(two_before, before, after, words)


def _context_codes(two_before: Ints, before: Ints, after: Ints, words: int) -> Codes:
    """A row for each token, with a number for each of its contexts. Those of unknown words match none."""
    nothing, radix = np.zeros_like(before), words - _UNKNOWN
    pairs = [(nothing, before), (nothing, after), (two_before, before), (before, after)]
    columns = [
        ((left.astype(np.int64) - _UNKNOWN) * radix + right - _UNKNOWN) * _CONTEXT_KINDS + kind
        for kind, (left, right) in enumerate(pairs)
    ]
    return np.column_stack(columns)


def _likeliest(
    contexts: Codes, targets: Ints, weights: NDArray[np.float64], words: int
) -> tuple[Codes, Ints, Ints, NDArray[np.float32]]:
    """The distinct contexts, where the words of each start, those words, and their probabilities."""
    distinct, context_numbers = np.unique(contexts, return_inverse=True)
    pairs, pair_numbers = np.unique(context_numbers * words + targets, return_inverse=True)
    owners, expected = np.divmod(pairs, words)
    probabilities = np.bincount(pair_numbers, weights) / np.bincount(context_numbers, weights)[owners]
    ranked = np.argsort(owners - probabilities / 2, kind="stable")
    sizes = np.bincount(owners)
    kept = ranked[np.arange(len(ranked)) - offsets_of(sizes)[owners] < _LIKELIEST]
    starts = offsets_of(np.minimum(sizes, _LIKELIEST)).astype(np.int32)
    return distinct, starts, expected[kept].astype(np.int32), probabilities[kept].astype(np.float32)
