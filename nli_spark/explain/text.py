"""Essays as one run of tokens, and which of those tokens are function words, placeholders and names."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.masking import NOUN_CAPITALISING_LANGUAGES, Masker, known_places
from nli_spark.features.sparse.counts import Positions, offsets_of
from nli_spark.features.terms import token_spans
from nli_spark.features.tokens import EDGE, Tokens
from nli_spark.storage.batches import with_column, with_nulls_filled

Flags = NDArray[np.bool_]

COMMONEST = 50
# Function words are about half of any text. A list that finds far fewer is of another language.
_LEAST_SHARE_OF_FUNCTION_WORDS = 0.2
_CAPITALISED_SHARE_OF_A_NAME = 0.7
_MASKED_SHARE_OF_A_NAME = 0.4
_CONTEXT_CHARACTERS = 45
_PLACEHOLDER = re.compile(
    r"""(?=[-*\[<{@\#_xA-Z])(?:                  # most characters fail at once
      \*\w{2,30}\* | \*{3,} | _{3,}              # *FIRST_NAME*
    | \[[^\[\]\s]{1,30}\] | <[^<>\s]{1,30}> | \{[^{}\s]{1,30}\}   # [org1], <name>
    | @[A-Z]+\d* | \#\w{2,30}\#                  # @PERSON1
    | \b[A-Z]{1,30}(?:_[A-Z\d]+)+                # ANON_NAME_0
    | -(?:unreadable|illegible|hidden|symbol|image)-
    | Xxx | \b[xX]+\d*\b | \b(?:[xX][yY][zZ]?)\b # our own, which in Chinese has no spaces around it
    | (?<=\w\ )[YZ]\b                            # Città Y
    )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class RunningText:
    language: str
    tokens: Tokens
    tags: pa.Array | None  # for each token, if every essay has tags
    text: str  # the essays, end to end
    essay_offsets: Positions  # in `text`
    starts: Positions  # of each token in `text`
    ends: Positions
    is_capitalised: Flags  # for each token
    has_own_spacing: Flags  # for each essay: the spaces are the writer's, and no tokenizer's

    @classmethod
    def of(cls, blocks: Iterable[pa.RecordBatch], annotator: Annotator) -> Self:
        """From annotated essays. Those that the annotator has not split into tokens are split here."""
        essays = pa.Table.from_batches(_with_tokens(block, annotator) for block in blocks)
        tokens = Tokens.of(essays["tokens"])
        cased = _flattened(essays["tokens"]).dictionary_encode()
        spellings, numbers = np.array(cased.dictionary.to_pylist(), object), cased.indices.to_numpy()
        texts = [f"{text}\n" for text in essays["text"].to_pylist()]
        spans = [
            token_spans(text, spellings[numbers[first:last]].tolist())
            for text, (first, last) in zip(texts, pairwise(tokens.text_offsets), strict=True)
        ]
        essay_offsets = offsets_of([len(text) for text in texts])
        starts, ends = np.hstack(spans) + essay_offsets[:-1].repeat(np.diff(tokens.text_offsets))
        tags = [essays[layer] for layer in ("coarse_tags", "tags") if essays[layer].null_count == 0]
        return cls(
            language=annotator.language,
            tokens=tokens,
            tags=_flattened(tags[0]) if tags else None,
            text="".join(texts),
            essay_offsets=essay_offsets,
            starts=starts,
            ends=ends,
            is_capitalised=np.array([spelling[:1].isupper() for spelling in spellings], bool)[numbers],
            has_own_spacing=~np.isin(essays["form"].to_pylist(), ["tokenized", "conllu"]),
        )

    @cached_property
    def essays(self) -> Positions:
        """Each token's essay."""
        lengths = np.diff(self.tokens.text_offsets)
        return np.arange(len(lengths)).repeat(lengths)

    @cached_property
    def essays_of_words(self) -> sparse.csr_matrix:
        """(distinct words, essays): whether the essay has the word."""
        cells, shape = (self.tokens.numbers, self.essays), (len(self.tokens.words), len(self.has_own_spacing))
        return sparse.csr_matrix((np.ones(len(self.essays), bool), cells), shape)

    @cached_property
    def listed_function_words(self) -> frozenset[str] | None:
        """None if we have no list that fits the text."""
        lists = tomllib.loads((files(__package__) / "function_words.toml").read_text("utf-8"))
        listed = set(lists.get(self.language, "").split())
        listed |= {word.replace("'", "’") for word in listed}
        fits = self.tokens_that(listed.__contains__).mean() >= _LEAST_SHARE_OF_FUNCTION_WORDS
        return frozenset(listed) if fits else None

    def function_words(self) -> frozenset[str]:
        """The listed ones, or else the commonest words."""
        ranked = np.array(self.tokens.words, object)[
            np.argsort(-np.bincount(self.tokens.numbers), stable=True)
        ]
        return self.listed_function_words or frozenset(
            [word for word in ranked if word.isalpha()][:COMMONEST]
        )

    def texts(self) -> list[str]:
        return [self.text[start:end] for start, end in pairwise(self.essay_offsets)]

    def tokens_that(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(word) for word in self.tokens.words], dtype=bool)[self.tokens.numbers]

    def placeholders(self) -> Flags:
        """The tokens of what we or a corpus's makers have put in place of a name or an unreadable word."""
        is_placeholder = np.zeros(len(self.starts), bool)
        for found in _PLACEHOLDER.finditer(self.text):
            first = self.ends.searchsorted(found.start(), "right")
            is_placeholder[first : self.starts.searchsorted(found.end())] = True
        return is_placeholder

    def names_and_numbers(self) -> Flags:
        """The invented names that some corpora put in place of the true ones are among these tokens."""
        capitalises_nouns = self.language in NOUN_CAPITALISING_LANGUAGES
        is_name = self._masked_words() if capitalises_nouns else self._capitalised_words()
        return is_name[self.tokens.numbers] | self.tokens_that(lambda word: word[:1].isdigit())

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

    def _masked_words(self) -> Flags:
        """The words that --mask-names would take for a name in many of the essays that have them."""
        masker = Masker(self.language, known_places(self.language))
        masked = Counter(name.lower() for essay in self.texts() for name in masker.names_in(essay))
        as_name = np.array([masked[word] for word in self.tokens.words])
        return as_name > _MASKED_SHARE_OF_A_NAME * self.essays_of_words.getnnz(axis=1)

    def _capitalised_words(self) -> Flags:
        """The words that mostly have a capital inside a sentence."""
        numbers, size = self.tokens.numbers, len(self.tokens.words)
        is_inner = self.tokens.neighbours(numbers, -1) != EDGE
        is_inner &= np.roll(self.tokens_that(lambda word: word[:1].isalnum()), 1)
        capitalised = np.bincount(numbers[is_inner & self.is_capitalised], minlength=size)
        return capitalised > _CAPITALISED_SHARE_OF_A_NAME * np.bincount(numbers[is_inner], minlength=size)


def _with_tokens(block: pa.RecordBatch, annotator: Annotator) -> pa.RecordBatch:
    if block["tokens"].null_count == 0:
        return block
    # An essay that came as CoNLL-U is plain text by now, and keeps its own tokens.
    plain = with_column(block, "form", pc.replace_substring(block["form"], "conllu", "raw"))
    return with_nulls_filled(block, "tokens", annotator.by_rules.annotate(plain)["tokens"])


def _flattened(layer: pa.ChunkedArray) -> pa.Array:
    """From a list of sentences for each essay to a value for each token."""
    return layer.combine_chunks().flatten().flatten()
