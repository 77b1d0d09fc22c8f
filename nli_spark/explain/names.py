"""Tokens that say nothing of a writer's language: placeholders, names and numbers."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from nli_spark.annotate.masking import NOUN_CAPITALISING_LANGUAGES, Masker, known_places
from nli_spark.explain.running_text import Flags, RunningText
from nli_spark.features.tokens import EDGE

_PLACEHOLDER = re.compile(
    r"""(?=[-*\[<{@\#_xA-Z])(?:                  # most characters fail at once
      \*\w{2,30}\* | \*{3,} | _{3,}              # *FIRST_NAME*
    | \[[^\[\]\s]{1,30}\] | <[^<>\s]{1,30}> | \{[^{}\s]{1,30}\}   # [org1], <name>
    | @[A-Z]+\d* | \#\w{2,30}\#                  # @PERSON1
    | \b[A-Z]{1,30}(?:_[A-Z\d]+)+                # ANON_NAME_0
    | -(?:unreadable|illegible|hidden|symbol|image)-
    | \b[xX]+\d*\b | \b(?:[xX][yY][zZ]?)\b       # our own Xxx
    | (?<=\w\ )[YZ]\b                            # Città Y
    )""",
    re.VERBOSE,
)
_CAPITALISED_SHARE_OF_A_NAME = 0.7
_MASKED_SHARE_OF_A_NAME = 0.4


def placeholders(text: RunningText) -> Flags:
    """The tokens of what we or a corpus's makers have put in place of a name or an unreadable word."""
    spans = np.array([found.span() for found in _PLACEHOLDER.finditer(text.text)], np.int64).reshape(-1, 2)
    first, beyond = (
        np.searchsorted(text.ends, spans[:, 0], "right"),
        np.searchsorted(text.starts, spans[:, 1]),
    )
    size = len(text.starts) + 1
    return np.cumsum(np.bincount(first, minlength=size) - np.bincount(beyond, minlength=size))[:-1] > 0


def names_and_numbers(text: RunningText, language: str) -> Flags:
    """The invented names that some corpora put in place of the true ones are among them."""
    is_name = (
        _masked_words(text, language) if language in NOUN_CAPITALISING_LANGUAGES else _capitalised_words(text)
    )
    return is_name[text.tokens.numbers] | text.tokens_that(lambda word: word[:1].isdigit())


def _masked_words(text: RunningText, language: str) -> Flags:
    """The words that --mask-names would take for a name in many of the essays that have them."""
    masker = Masker(language, known_places(language))
    essays = (text.text[start:end] for start, end in pairwise(text.essay_offsets))
    masked = Counter(name.lower() for essay in essays for name in masker.names_in(essay))
    as_name = np.array([masked[word] for word in text.tokens.words])
    return as_name > _MASKED_SHARE_OF_A_NAME * text.essays_of_words.getnnz(axis=1)


def _capitalised_words(text: RunningText) -> Flags:
    """The words that mostly have a capital inside a sentence."""
    numbers, size = text.tokens.numbers, len(text.tokens.words)
    is_inner = text.tokens.neighbours(numbers, -1) != EDGE
    is_inner &= np.roll(text.tokens_that(lambda word: word[:1].isalnum()), 1)
    inner, capitalised = (
        np.bincount(numbers[chosen], minlength=size) for chosen in (is_inner, is_inner & text.is_capitalised)
    )
    return capitalised > _CAPITALISED_SHARE_OF_A_NAME * inner
