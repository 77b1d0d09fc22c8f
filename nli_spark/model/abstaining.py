"""When a model gives no answer: it is unsure, or the text is too short or no essay like those it knows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nli_spark.corpus.words import lower_case_words
from nli_spark.settings.jobs import UndeterminedSettings
from nli_spark.spark.runner import Runner
from nli_spark.systems.interface import InnerScores, Rows

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus

TOO_SHORT, TOO_LONG, UNSURE = "too short", "too long", "below the threshold"

_WORDS_SAMPLED = 500_000
_MOST_KNOWN_WORDS = 50_000
# A model must not hold a word that only one writer used.
_MIN_WRITERS_OF_A_WORD = 2
_MIN_UNSIGNED_ESSAYS_OF_A_WORD = 5  # where authors are unknown, a few essays may be one person's
_SPARE_WORDS = 2
# A text that repeats more than this many pairs of words is an essay pasted twice, and can be scored.
_MOST_PAIRS_OF_A_PHRASE = 50
_A_FEW_WORDS = 20
_FEWEST_TEXTS_JUDGED = 50


@dataclass(frozen=True)
class Familiarity:
    known_words: list[str]
    usual_share: float  # of a new writer's words that are known, estimated by leaving each writer out
    spare_words: int = 0  # unknown words that are forgiven, since a short text may have them by chance

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.known_words)

    def share_known(self, words: Sequence[str]) -> float:
        return (sum(map(self._known.__contains__, words)) + self.spare_words) / len(words)


def learn_familiarity(corpus: Corpus, runner: Runner) -> Familiarity:
    """The words that several writers use. In a large corpus they are counted in an even sample of essays."""
    count = partial(_words_by_writer, corpus.groups, 1 + corpus.words // _WORDS_SAMPLED)
    uses, writers = Counter[str](), defaultdict(set)
    for by_writer in corpus.map_batches(runner, count):
        for writer, words in by_writer.items():
            uses.update(words)
            for word in words:
                writers[word].add(writer)
    fewest = (
        _MIN_UNSIGNED_ESSAYS_OF_A_WORD if corpus.essays["author"].isna().any() else _MIN_WRITERS_OF_A_WORD
    )
    shared = [word for word in writers if len(writers[word]) >= fewest]
    known = sorted(shared, key=lambda word: (-len(writers[word]), word))[:_MOST_KNOWN_WORDS]
    known_without_one_writer = sum(uses[w] for w in known if len(writers[w]) > fewest)
    return Familiarity(sorted(known), known_without_one_writer / uses.total(), _SPARE_WORDS)


def _words_by_writer(groups: Rows, step: int, essays: pa.RecordBatch, rows: Rows) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for row, text in zip(rows, essays["text"], strict=True):
        if row % step == 0:
            counts[groups[row]].update(lower_case_words(text.as_py()))
    return counts


def fewest_words(corpus: Corpus, inner: InnerScores) -> int:
    """The shortest text that a model of this corpus should answer for.

    That is a fifth of the length of a short training essay (the 5th percentile). Where held-out texts of a
    few words are answered no better than by chance, it is above those, up to the lower quartile.
    """
    lengths = corpus.essays["words"].to_numpy()
    short, lower_quartile = np.percentile(lengths, [5, 25])
    fewest = max(int(short / 5), 1)
    words, truth = lengths[inner.rows], corpus.targets[inner.rows]
    right = inner.scores.argmax(axis=1) == truth
    for length in np.unique(words[words <= min(lower_quartile, _A_FEW_WORDS)]):
        judged = words <= length
        if judged.sum() < _FEWEST_TEXTS_JUDGED:
            continue
        mean_recall = np.average(right[judged], weights=1 / np.bincount(truth[judged])[truth[judged]])
        if round(mean_recall * len(corpus.labels), 6) > 1:
            break
        fewest = int(length) + 1
    return fewest


def reason_to_abstain(
    words: Sequence[str], probability: float, familiarity: Familiarity, limits: UndeterminedSettings
) -> str | None:
    """Why a text of these words, whose best L1 has this probability, gets no answer, if it does not."""
    if len(words) < (limits.min_words or 0):
        return TOO_SHORT
    if words:
        if sum(map(str.isdigit, words)) > len(words) / 2:
            return "not language"
        if familiarity.share_known(words) < limits.min_familiarity * familiarity.usual_share:
            return "unlike the training essays"
        if _is_one_phrase_repeated(words):
            return "one phrase repeated"
    return UNSURE if probability < limits.threshold else None


def _is_one_phrase_repeated(words: Sequence[str]) -> bool:
    """Whether at least half of the pairs of neighbouring words have occurred before."""
    if len(words) < 3 or len(set(words)) > _MOST_PAIRS_OF_A_PHRASE:
        return False
    return len(set(pairwise(words))) <= min(len(words) / 2, _MOST_PAIRS_OF_A_PHRASE)
