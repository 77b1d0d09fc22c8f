"""The training essays as one run of tokens, each with its place in the text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.hashing import Positions, offsets_of
from nli_spark.features.tokens import Tokens

Flags = NDArray[np.bool_]
_CONTEXT_CHARACTERS = 45


@dataclass(frozen=True)
class RunningText:
    tokens: Tokens
    text: str  # the essays, end to end
    essay_offsets: Positions  # in `text`
    starts: Positions  # of each token in `text`
    ends: Positions
    is_capitalised: Flags  # for each token
    has_own_spacing: Flags  # for each essay: the spaces are the writer's, and no tokenizer's

    @classmethod
    def of(cls, essays: pa.Table) -> Self:
        """From the annotated table's `text`, `form` and `tokens`."""
        tokens = Tokens.of(essays["tokens"])
        cased = essays["tokens"].combine_chunks().flatten().flatten().dictionary_encode()
        spellings, numbers = np.array(cased.dictionary.to_pylist(), object), cased.indices.to_numpy()
        texts, starts = [], []
        for text, (first, last) in zip(
            essays["text"].to_pylist(), pairwise(tokens.text_offsets), strict=True
        ):
            spelled, found = _located(text, spellings[numbers[first:last]].tolist())
            texts.append(f"{spelled}\n")
            starts.append(found)
        essay_offsets = offsets_of([len(text) for text in texts])
        places = np.concatenate(starts) + essay_offsets[:-1].repeat(np.diff(tokens.text_offsets))
        return cls(
            tokens=tokens,
            text="".join(texts),
            essay_offsets=essay_offsets,
            starts=places,
            ends=places + np.array([len(spelling) for spelling in spellings])[numbers],
            is_capitalised=np.array([spelling[:1].isupper() for spelling in spellings])[numbers],
            has_own_spacing=~np.isin(essays["form"].to_pylist(), ["tokenized", "conllu"]),
        )

    @cached_property
    def essays(self) -> Positions:
        """Each token's essay."""
        lengths = np.diff(self.tokens.text_offsets)
        return np.arange(len(lengths)).repeat(lengths)

    @cached_property
    def essays_of_words(self) -> sparse.csr_matrix:
        """A row for each of `tokens.words`, which is true for the essays that have it."""
        cells, shape = (self.tokens.numbers, self.essays), (len(self.tokens.words), len(self.has_own_spacing))
        return sparse.csr_matrix((np.ones(len(self.essays), bool), cells), shape)

    def tokens_that(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(word) for word in self.tokens.words], dtype=bool)[self.tokens.numbers]

    def line(self, place: int, length: int) -> dict[str, str]:
        """The `length` tokens from `place` on as `match`, and what the essay has `before` and `after`."""
        essay = self.essays[place]
        first, last = self.essay_offsets[essay], self.essay_offsets[essay + 1] - 1
        start, end = self.starts[place], self.ends[place + length - 1]
        before = self.text[max(start - _CONTEXT_CHARACTERS, first) : start]
        after = self.text[end : min(end + _CONTEXT_CHARACTERS, last)]
        if start - _CONTEXT_CHARACTERS > first:
            before = "…" + re.sub(r"^\S*(?=\s)", "", before)
        if end + _CONTEXT_CHARACTERS < last:
            after = re.sub(r"(?<=\s)\S*$", "", after) + "…"
        pieces = {"before": before, "match": self.text[start:end], "after": after}
        return {name: re.sub(r"\s+", " ", piece) for name, piece in pieces.items()}


def _located(text: str, tokens: Sequence[str]) -> tuple[str, Positions]:
    """A text that spells the tokens, and where each starts in it."""
    starts, reached = [], 0
    for token in tokens:
        start = text.find(token, reached)
        if start < 0:
            # CoNLL-U may split "zum" into words that the text does not spell.
            return _located(" ".join(tokens), tokens)
        starts.append(start)
        reached = start + len(token)
    return text, np.array(starts, dtype=np.int64)
