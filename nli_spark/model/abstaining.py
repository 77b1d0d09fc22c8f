"""When a model gives no answer: it is unsure, or the text is too short or no essay like those it knows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nli_spark.corpus.words import lower_case_words
from nli_spark.settings.model import UndeterminedSettings

_MOST_KNOWN_WORDS = 50_000
_MIN_WRITERS_OF_A_WORD = 2
# A text that repeats more than this many pairs of words is an essay pasted twice, and can be scored.
_MOST_PAIRS_OF_A_PHRASE = 50


@dataclass(frozen=True)
class Familiarity:
    known_words: list[str]
    usual_share: float  # of a new writer's words that are known, estimated by leaving each writer out

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.known_words)

    def share_known(self, words: Sequence[str]) -> float:
        return sum(map(self._known.__contains__, words)) / len(words)


def learn_familiarity(texts: Iterable[str], groups: NDArray[np.int64]) -> Familiarity:
    """`groups` has each text's writer."""
    uses, words_of_writer = Counter[str](), defaultdict(set)
    for text, writer in zip(texts, groups, strict=True):
        words = lower_case_words(text)
        uses.update(words)
        words_of_writer[writer].update(words)
    writers = Counter(word for words in words_of_writer.values() for word in words)
    common = [word for word, count in writers.items() if count >= _MIN_WRITERS_OF_A_WORD]
    known = sorted(common, key=lambda word: (-writers[word], word))[:_MOST_KNOWN_WORDS]
    known_without_one_writer = sum(uses[word] for word in known if writers[word] > _MIN_WRITERS_OF_A_WORD)
    return Familiarity(sorted(known), known_without_one_writer / uses.total())


def reason_to_abstain(
    text: str, probability: float, familiarity: Familiarity, limits: UndeterminedSettings
) -> str | None:
    """Why a text whose best L1 has this probability gets no answer, if it does not."""
    words = lower_case_words(text)
    if len(words) < limits.min_words:
        return "too short"
    if words:
        if sum(map(str.isdigit, words)) > len(words) / 2:
            return "not language"
        if familiarity.share_known(words) < limits.min_familiarity * familiarity.usual_share:
            return "unlike the training essays"
        if _is_one_phrase_repeated(words):
            return "one phrase repeated"
    return "below the threshold" if probability < limits.threshold else None


def _is_one_phrase_repeated(words: Sequence[str]) -> bool:
    if len(words) < 2 or len(set(words)) > _MOST_PAIRS_OF_A_PHRASE:
        return False
    return len(set(pairwise(words))) <= min(len(words) / 2, _MOST_PAIRS_OF_A_PHRASE)
