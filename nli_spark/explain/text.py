"""Essays as one run of tokens, and which of those tokens are function words, placeholders and names."""

import re
import tomllib
from collections.abc import Callable
from functools import cached_property
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.masking import NOUN_CAPITALISING_LANGUAGES, Masker, known_places
from nli_spark.features.terms import token_spans
from nli_spark.features.tokens import EDGE, Tokens
from nli_spark.storage.batches import with_column, with_nulls_filled

Flags = NDArray[np.bool_]

COMMONEST = 50
# Function words are about half of any text. A list that finds far fewer is of another language.
_LEAST_SHARE_OF_FUNCTION_WORDS = 0.2
_CAPITALISED_SHARE_OF_A_NAME = 0.7
_MASKED_SHARE_OF_A_NAME = 0.4
_LOCATED = pa.schema(
    {
        "starts": pa.list_(pa.int64()),  # of each token in its essay's text
        "ends": pa.list_(pa.int64()),
        "is_placeholder": pa.list_(pa.bool_()),  # it stands for a name or an unreadable word
        "is_masked": pa.list_(pa.bool_()),  # --mask-names would mask it; only where every noun has a capital
    }
)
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


def located_tokens(essays: pa.RecordBatch, annotator: Annotator) -> pa.Table:
    """All that the lists need of annotated essays' text: `form`, tokens, tags and the columns of _LOCATED."""
    if essays["tokens"].null_count:
        # An essay that came as CoNLL-U is plain text by now, and keeps its own tokens.
        plain = with_column(essays, "form", pc.replace_substring(essays["form"], "conllu", "raw"))
        essays = with_nulls_filled(essays, "tokens", annotator.by_rules.annotate(plain)["tokens"])
    language, rows = annotator.language, []
    masker = Masker(language, known_places(language)) if language in NOUN_CAPITALISING_LANGUAGES else None
    for text, sentences in zip(essays["text"].to_pylist(), essays["tokens"], strict=True):
        tokens = sentences.values.flatten().to_numpy(zero_copy_only=False)
        starts, ends = token_spans(text, tokens)
        is_placeholder = np.zeros(len(tokens), bool)
        for found in _PLACEHOLDER.finditer(text):
            is_placeholder[ends.searchsorted(found.start(), "right") : starts.searchsorted(found.end())] = (
                True
            )
        is_masked = np.isin(tokens, list(masker.names_in(text))) if masker else None
        rows.append(dict(zip(_LOCATED.names, (starts, ends, is_placeholder, is_masked), strict=True)))
    located = pa.Table.from_pylist(rows, _LOCATED)
    for name in "form", "tokens", "tags", "coarse_tags":
        located = located.append_column(name, essays[name])
    return located


class RunningText:
    """The tokens of `located_tokens`, end to end. Every array has an entry for each token."""

    def __init__(self, located: pa.Table, language: str) -> None:
        self._located, self._language = located, language
        self.tokens = Tokens.of(located["tokens"])
        self.essays = np.arange(len(located)).repeat(np.diff(self.tokens.text_offsets))
        self.as_written = self._of_tokens("tokens").flatten()
        self.starts, self.ends = (self._of_tokens(name).to_numpy() for name in ("starts", "ends"))
        self.is_placeholder = np.asarray(self._of_tokens("is_placeholder"), bool)
        # Whether the spaces around it are the writer's, and no tokenizer's.
        self.has_own_spacing = ~np.isin(located["form"].to_pylist(), ["tokenized", "conllu"])[self.essays]
        tagged = [layer for layer in ("coarse_tags", "tags") if located[layer].null_count == 0]
        self.tags = self._of_tokens(tagged[0]).flatten() if tagged else None

    @cached_property
    def listed_function_words(self) -> frozenset[str] | None:
        """None if we have no list that fits the text."""
        lists = tomllib.loads((files(__package__) / "function_words.toml").read_text("utf-8"))
        listed = set(lists.get(self._language, "").split())
        listed |= {word.replace("'", "’") for word in listed}
        fits = self.tokens_that(listed.__contains__).mean() >= _LEAST_SHARE_OF_FUNCTION_WORDS
        return frozenset(listed) if fits else None

    def function_words(self) -> frozenset[str]:
        """The listed ones, or else the commonest words."""
        by_frequency = np.argsort(-np.bincount(self.tokens.numbers), stable=True)
        words = [word for word in np.array(self.tokens.words, object)[by_frequency] if word.isalpha()]
        return self.listed_function_words or frozenset(words[:COMMONEST])

    def tokens_that(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(word) for word in self.tokens.words], dtype=bool)[self.tokens.numbers]

    def names_and_numbers(self) -> Flags:
        """A name is a word that is often masked, or that mostly has a capital inside a sentence."""
        numbers = self.tokens.numbers
        if self._language in NOUN_CAPITALISING_LANGUAGES:
            is_masked = np.asarray(self._of_tokens("is_masked"), bool)
            is_name = np.bincount(numbers, is_masked) > _MASKED_SHARE_OF_A_NAME * np.bincount(numbers)
        else:
            follows_word = np.roll(self.tokens_that(lambda word: word[:1].isalnum()), 1)
            is_inner = follows_word & (self.tokens.neighbours(numbers, -1) != EDGE)
            has_capital = np.asarray(pc.utf8_is_upper(pc.utf8_slice_codeunits(self.as_written, 0, 1)), bool)
            capitalised = np.bincount(numbers, is_inner & has_capital)
            is_name = capitalised > _CAPITALISED_SHARE_OF_A_NAME * np.bincount(numbers, is_inner)
        return is_name[numbers] | self.tokens_that(lambda word: word[:1].isdigit())

    def _of_tokens(self, column: str) -> pa.Array:
        return self._located[column].combine_chunks().flatten()
