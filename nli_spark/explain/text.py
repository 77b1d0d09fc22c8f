"""Essays as one run of tokens, and which of those tokens are function words, placeholders and names."""

import re
import tomllib
from collections.abc import Callable
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.masking import NOUN_CAPITALISING_LANGUAGES, Masker, known_places
from nli_spark.features.sparse.counts import Positions
from nli_spark.features.terms import token_spans
from nli_spark.features.tokens import EDGE, Tokens
from nli_spark.storage.batches import with_column, with_nulls_filled

Flags = NDArray[np.bool_]

COMMONEST = 50
# Function words are about half of any text. A list that finds far fewer is of another language.
_LEAST_SHARE_OF_FUNCTION_WORDS = 0.2
_CAPITALISED_SHARE_OF_A_NAME = 0.7
_MASKED_SHARE_OF_A_NAME = 0.4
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


def with_tokens(annotator: Annotator, essays: pa.RecordBatch) -> pa.Table:
    """The columns of annotated essays that `RunningText` reads. Our rules give the tokens that they lack."""
    if essays["tokens"].null_count:
        # An essay that came as CoNLL-U is plain text by now, and keeps its own tokens.
        plain = with_column(essays, "form", pc.replace_substring(essays["form"], "conllu", "raw"))
        essays = with_nulls_filled(essays, "tokens", annotator.by_rules.annotate(plain)["tokens"])
    return pa.table(essays.select(["text", "form", "tokens", "tags", "coarse_tags"]))


class RunningText:
    """The tokens of some essays, end to end. Every array has an entry for each token."""

    def __init__(self, essays: pa.Table, language: str) -> None:
        self.texts: list[str] = essays["text"].to_pylist()
        self.tokens = Tokens.of(essays["tokens"])
        self.essays = np.arange(len(essays)).repeat(np.diff(self.tokens.text_offsets))
        self.as_written = _end_to_end(essays["tokens"])
        by_essay = np.split(self.as_written.to_numpy(zero_copy_only=False), self.tokens.text_offsets[1:-1])
        located = zip(*map(_located, self.texts, by_essay), strict=True)
        self.starts, self.ends, self.is_placeholder = map(np.concatenate, located)
        self.is_name = self._names(language, by_essay)
        # Whether the spaces around it are the writer's, and no tokenizer's.
        self.has_own_spacing = ~np.isin(essays["form"].to_pylist(), ["tokenized", "conllu"])[self.essays]
        tagged = [essays[layer] for layer in ("coarse_tags", "tags") if essays[layer].null_count == 0]
        self.tags = _end_to_end(tagged[0]) if tagged else None
        self.listed_function_words = self._listed_function_words(language)

    def function_words(self) -> set[str]:
        """The listed ones, or else the commonest words."""
        by_frequency = np.argsort(-np.bincount(self.tokens.numbers), stable=True)
        words = [word for word in np.array(self.tokens.words, object)[by_frequency] if word.isalpha()]
        return self.listed_function_words or set(words[:COMMONEST])

    def tokens_that(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(word) for word in self.tokens.words], dtype=bool)[self.tokens.numbers]

    def word_at(self, place: int) -> str:
        return self.tokens.words[self.tokens.numbers[place]]

    def _listed_function_words(self, language: str) -> set[str]:
        """Empty if we have no list that fits the text."""
        lists = tomllib.loads((files(__package__) / "function_words.toml").read_text("utf-8"))
        listed = set(lists.get(language, "").split())
        listed |= {word.replace("'", "’") for word in listed}
        fits = self.tokens_that(listed.__contains__).mean() >= _LEAST_SHARE_OF_FUNCTION_WORDS
        return listed if fits else set()

    def _names(self, language: str, by_essay: list[np.ndarray]) -> Flags:
        """Words that mostly have a capital inside a sentence, or where all nouns do, are often masked."""
        numbers = self.tokens.numbers
        if language in NOUN_CAPITALISING_LANGUAGES:
            names = map(Masker(language, known_places(language)).names_in, self.texts)
            is_masked = [word in own for own, words in zip(names, by_essay, strict=True) for word in words]
            return (np.bincount(numbers, is_masked) > _MASKED_SHARE_OF_A_NAME * np.bincount(numbers))[numbers]
        follows_word = np.roll(self.tokens_that(lambda word: word[:1].isalnum()), 1)
        is_inner = follows_word & (self.tokens.neighbours(numbers, -1) != EDGE)
        has_capital = np.asarray(pc.utf8_is_upper(pc.utf8_slice_codeunits(self.as_written, 0, 1)), bool)
        capitalised = np.bincount(numbers, is_inner & has_capital)
        return (capitalised > _CAPITALISED_SHARE_OF_A_NAME * np.bincount(numbers, is_inner))[numbers]


def _located(text: str, tokens: np.ndarray) -> tuple[Positions, Positions, Flags]:
    """Each token's start and end in its text, and whether it stands for a name or an unreadable word."""
    starts, ends = token_spans(text, tokens)
    is_placeholder = np.zeros(len(tokens), bool)
    for found in _PLACEHOLDER.finditer(text):
        first = ends.searchsorted(found.start(), "right")
        is_placeholder[first : starts.searchsorted(found.end())] = True
    return starts, ends, is_placeholder


def _end_to_end(layer: pa.ChunkedArray) -> pa.Array:
    return layer.combine_chunks().flatten().flatten()
