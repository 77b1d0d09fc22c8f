"""Texts as numbered tokens in lower case."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.sparse.counts import Positions, offsets_of

Ints = NDArray[np.int32]
EDGE = -1  # stands for what lies beyond a sentence


@dataclass(frozen=True)
class Tokens:
    """The tokens of some texts, end to end."""

    words: list[str]  # distinct
    numbers: Ints  # each token's place in `words`
    sentence_offsets: Positions
    text_offsets: Positions

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray) -> Self:
        """From the `tokens` column of annotated texts."""
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        sentences = texts.flatten()
        encoded = pc.utf8_lower(sentences.flatten()).dictionary_encode()
        sentence_offsets = offsets_of(pc.list_value_length(sentences).to_numpy())
        text_offsets = sentence_offsets[offsets_of(pc.list_value_length(texts).fill_null(0).to_numpy())]
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), sentence_offsets, text_offsets)

    def neighbours(self, values: Ints, distance: int) -> Ints:
        """For each token, the value of the one that stands `distance` after it in its sentence, or EDGE."""
        lengths, places = np.diff(self.sentence_offsets), np.arange(len(values)) + distance
        starts, ends = self.sentence_offsets[:-1].repeat(lengths), self.sentence_offsets[1:].repeat(lengths)
        return np.where((starts <= places) & (places < ends), values.take(places, mode="clip"), EDGE)
