"""A block of annotated essays as flat arrays, with an entry for each token."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.sparse.hashing import NO_SUCCESSOR, Keys, Positions, offsets_of, string_keys


class Sentences:
    def __init__(self, block: pa.RecordBatch) -> None:
        self.block = block
        self.essay_offsets = _offsets(block["tokens"])  # among the sentences
        self.offsets = _offsets(block["tokens"].flatten())  # of the sentences, among the tokens
        self._keys: dict[str, Keys] = {}

    def values(self, column: str) -> pa.Array:
        return self.block[column].flatten().flatten()

    def keys(self, column: str) -> Keys:
        if column not in self._keys:
            self._keys[column] = string_keys(self.values(column).fill_null(""))
        return self._keys[column]

    @cached_property
    def heads(self) -> Positions:
        """The position of each token's head, or NO_SUCCESSOR for a root."""
        heads, lengths = self.values("heads").fill_null(0).to_numpy(), np.diff(self.offsets)
        inside = (heads > 0) & (heads <= lengths.repeat(lengths))
        return np.where(inside, self.offsets[:-1].repeat(lengths) + heads - 1, NO_SUCCESSOR)

    @property
    def is_left_of_head(self) -> NDArray[np.bool_]:
        return np.arange(len(self.heads)) < self.heads

    def as_written(self) -> list[str]:
        """Each sentence with its writer's own spacing."""
        tokens, bounds = self.values("tokens").to_pylist(), self.offsets.tolist()
        sentences = []
        for essay, text in enumerate(self.block["text"].to_pylist()):
            end, own = 0, range(*self.essay_offsets[essay : essay + 2])
            # CoNLL-U's text is a sentence a line, and its words need not be in it: "im" is "in" and "dem".
            if self.block["form"][essay].as_py() == "conllu" and len(lines := text.split("\n")) == len(own):
                sentences += lines
                continue
            for sentence in own:
                written, end = _find(tokens[bounds[sentence] : bounds[sentence + 1]], text, end)
                sentences.append(written)
        return sentences


def _find(tokens: list[str], text: str, after: int) -> tuple[str, int]:
    """The stretch of the text that has these tokens, and its end."""
    start = end = text.find(tokens[0], after)
    for token in tokens:
        found = text.find(token, end)
        if start < 0 or found < 0:
            return " ".join(tokens), after
        end = found + len(token)
    return text[start:end], end


def _offsets(lists: pa.Array) -> Positions:
    return offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())
