"""The dense features of Cimino and Dell'Orletta (2017): lengths, type-token ratios and sentence summaries."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.sparse.hashing import Positions, offsets_of
from nli_spark.features.sparse.sentences import Sentences

Table = NDArray[np.float64]
_RATIO_CHUNKS = (100, 200, 300, 400)


@dataclass(frozen=True)
class Measures:
    sentences: Positions  # of each essay
    tokens: Positions  # of each sentence
    characters: Positions  # in each sentence's tokens
    type_token_ratios: Table  # a row for each essay

    @classmethod
    def of(cls, sentences: Sentences) -> Self:
        words = sentences.keys("tokens")
        characters = offsets_of(pc.utf8_length(sentences.values("tokens")).to_numpy())[sentences.offsets]
        ratios = np.zeros((len(sentences.block), len(_RATIO_CHUNKS)))
        for essay, (start, end) in enumerate(pairwise(sentences.offsets[sentences.essay_offsets])):
            _, first_uses = np.unique(words[start:end][: _RATIO_CHUNKS[-1]], return_index=True)
            types = np.searchsorted(np.sort(first_uses), _RATIO_CHUNKS)
            ratios[essay] = types / np.minimum(_RATIO_CHUNKS, max(end - start, 1))
        return cls(np.diff(sentences.essay_offsets), np.diff(sentences.offsets), np.diff(characters), ratios)

    @classmethod
    def stacked(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(block, field.name) for block in blocks]) for field in fields(cls))
        )

    @property
    def offsets(self) -> Positions:
        """Of the essays, among the sentences."""
        return offsets_of(self.sentences)

    @property
    def essay_tokens(self) -> Positions:
        return self._by_essay(self.tokens)

    def sentences_of(self, essays: Positions) -> Positions:
        sizes = self.sentences[essays]
        return (self.offsets[essays] - offsets_of(sizes)[:-1]).repeat(sizes) + np.arange(sizes.sum())

    def take(self, essays: Positions) -> Self:
        chosen = self.sentences_of(essays)
        return type(self)(
            self.sentences[essays],
            self.tokens[chosen],
            self.characters[chosen],
            self.type_token_ratios[essays],
        )

    def sentence_lengths(self) -> Table:
        """Tokens, and characters to a token."""
        return np.column_stack([self.tokens, self.characters / self.tokens])

    def essay_lengths(self) -> Table:
        """Tokens, characters to a token, and the mean and deviation of tokens to a sentence."""
        tokens = self.essay_tokens
        word_length = self._by_essay(self.characters) / np.maximum(tokens, 1)
        mean, deviation, *_ = self.summaries(self.tokens[:, None].astype(np.float64))
        return np.column_stack([tokens, word_length, mean, deviation])

    def summaries(self, values: Table) -> tuple[Table, ...]:
        """Each essay's mean, deviation, product, maximum and minimum of a table with a row for each sentence.

        All are 0 for an essay with no sentences.
        """
        mean = self.means(values)
        deviation = np.sqrt(self.means((values - mean.repeat(self.sentences, axis=0)) ** 2))
        with np.errstate(over="ignore", under="ignore"):
            product = self._reduce(np.multiply, values)
        return mean, deviation, product, self._reduce(np.maximum, values), self._reduce(np.minimum, values)

    def means(self, values: Table) -> Table:
        return self._reduce(np.add, values) / np.maximum(self.sentences, 1)[:, None]

    def _reduce(self, operation: np.ufunc, values: Table) -> Table:
        result, filled = np.zeros((len(self.sentences), values.shape[1])), self.sentences > 0
        result[filled] = operation.reduceat(values, self.offsets[:-1][filled])
        return result

    def _by_essay(self, values: Positions) -> Positions:
        return np.diff(offsets_of(values)[self.offsets])
