"""The word that a token is probably a misspelling of, and the edit that leads from the one to the other."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from nli_spark.features.sparse.counts import Positions
from nli_spark.features.tokens import GeneralText, Tokens

_LEAST_LETTERS = 4
_MOST_LETTERS = 40
_LEAST_ESSAYS_OF_A_RIGHT_WORD = 5
# Rarer words of general text are mostly names, and some are misspelt themselves.
_MOST_RIGHT_GENERAL_WORDS = 30_000
# With no dictionary, one edit often leads from a word to another. These bounds keep most such pairs out.
_LEAST_LETTERS_OF_A_GUESS = 7
_LETTERS_OF_AN_ENDING = 3
_TIMES_AS_MANY_ESSAYS = 5


@dataclass(frozen=True)
class Edit:
    """For "recieve": "ie" is written for "ei", after "rec" and before "ve"."""

    right: str
    written: str
    before: str
    after: str

    @property
    def is_doubling(self) -> bool:
        """A double letter written single, or the reverse."""
        return bool(self.before) and self.before[-1] == self.right + self.written

    def is_slip(self, has_dictionary: bool) -> bool:
        """Whether it adds, drops or replaces a letter or swaps two, and seems to make no other word."""
        is_swap = len(self.right) == 2 and self.right == self.written[::-1]
        if not is_swap and max(len(self.right), len(self.written)) != 1:
            return False
        right, written = (unicodedata.normalize("NFD", letters)[:1] for letters in (self.right, self.written))
        is_of_accent = right == written and len(self.right) == 1
        if has_dictionary:
            # An edit at the end is often an inflection, and a background lacks some forms of its words.
            return bool(self.after) or self.is_doubling or is_of_accent
        if is_of_accent:
            # An accent that is added at the end may make a tense, as in Spanish "bajó".
            return bool(self.after) or not self.right.isascii()
        # Short words have many true neighbours, and an edit at either end is often an inflection or a prefix.
        is_long = len(self.before + self.right + self.after) >= _LEAST_LETTERS_OF_A_GUESS
        is_inside = bool(self.before) and len(self.after) >= _LETTERS_OF_AN_ENDING
        return self.is_doubling or (is_long and is_inside)

    def __str__(self) -> str:
        if self.is_doubling:
            letter = self.before[-1]
            return f"“{letter}{self.written}” for “{letter}{self.right}”"
        if self.right and self.written:
            return f"“{self.written}” for “{self.right}”"
        return f"“{self.right}” left out" if self.right else f"“{self.written}” added"


def misspelt_words(tokens: Tokens, texts: Positions, general: GeneralText | None) -> dict[str, str]:
    """The right word for each word that seems misspelt. `texts` has the number of each token's essay."""
    # (distinct words, essays): whether the essay has the word.
    has = csr_matrix((np.ones(len(texts), bool), (tokens.numbers, texts)))
    essays = dict(zip(tokens.words, has.getnnz(axis=1).tolist(), strict=True))
    found = corrections(essays, general)
    if general:
        return found
    # Two forms that mostly stand in the same essays are two words, as Spanish "perro" and "pero" are.
    numbers = pd.Index(tokens.words)
    written, right = (has[numbers.get_indexer(list(side))] for side in (found, found.values()))
    return {
        word: found[word]
        for word, with_both in zip(found, written.multiply(right).getnnz(axis=1), strict=True)
        if essays[word] < _LEAST_ESSAYS_OF_A_RIGHT_WORD or with_both <= essays[word] / 2
    }


def corrections(essays: Mapping[str, int], general: GeneralText | None) -> dict[str, str]:
    """The right word for each that seems misspelt. `essays` says how many have each word."""
    known = [general.words[place] for place in (-general.shares).argsort(stable=True)] if general else []
    is_known = set(known).__contains__
    common = [word for word, count in Counter(essays).most_common() if count >= _LEAST_ESSAYS_OF_A_RIGHT_WORD]
    right = [*filter(is_known, common), *known[:_MOST_RIGHT_GENERAL_WORDS]] if general else common
    ranks = {word: rank for rank, word in enumerate(dict.fromkeys(filter(_is_checked, right)))}
    # Two words are one edit apart only if they are the same once each has lost at most one letter.
    by_shorter = defaultdict(list)
    for word in ranks:
        for shorter in _with_a_letter_less(word):
            by_shorter[shorter].append(word)

    def is_slip(word: str, written: str) -> bool:
        is_surely_right = general is not None or essays[word] >= _TIMES_AS_MANY_ESSAYS * essays[written]
        return is_surely_right and edit_between(word, written).is_slip(general is not None)

    found = {}
    for written in essays:
        if _is_checked(written) and not is_known(written):
            near = {word for shorter in _with_a_letter_less(written) for word in by_shorter.get(shorter, ())}
            if candidates := [word for word in near - {written} if is_slip(word, written)]:
                found[written] = min(candidates, key=ranks.__getitem__)
    return found


def edit_between(right: str, written: str) -> Edit:
    start = _shared_start(right, written)
    end = _shared_start(right[start:][::-1], written[start:][::-1])
    own_end = len(right) - end
    return Edit(right[start:own_end], written[start : len(written) - end], right[:start], right[own_end:])


def _is_checked(word: str) -> bool:
    return _LEAST_LETTERS <= len(word) <= _MOST_LETTERS and word.isalpha()


def _shared_start(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _with_a_letter_less(word: str) -> set[str]:
    """The word itself too."""
    return {word, *(word[:place] + word[place + 1 :] for place in range(len(word)))}
