"""The difference between two L1s' scores, taken apart into terms that stretches of a text add to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.features.sparse.counts import Keys, Positions, columns_of, offsets_of
from nli_spark.features.sparse.text import Occurrences, TextNgrams
from nli_spark.features.streams import Family
from nli_spark.lm.symbols import TokenScores

Floats = NDArray[np.float64]

BASELINE = "the model's starting point"
# What a page shades: runs of letters and digits, and single marks.
WORDS = TextNgrams("words", 1, lowercase=True)


@dataclass(frozen=True)
class Terms:
    """Parts of a score: `values[i]` comes from `text[starts[i]:ends[i]]`."""

    starts: Positions
    ends: Positions
    values: Floats

    def by_word(self, text: str) -> Floats:
        """Each value in equal parts on the WORDS that its stretch touches. White space goes to the next."""
        words = WORDS.occurrences(text)
        first = np.searchsorted(words.ends, self.starts, side="right").clip(max=len(words.keys) - 1)
        beyond = np.maximum(np.searchsorted(words.starts, self.ends), first + 1)
        each, size = self.values / (beyond - first), len(words.keys) + 1
        return np.cumsum(np.bincount(first, each, size) - np.bincount(beyond, each, size))[:-1]


@dataclass(frozen=True)
class Question:
    """What speaks for one L1 and against another, in one essay."""

    essay: pa.RecordBatch  # one annotated row
    kenlm_scores: Mapping[Family, TokenScores]  # of that row
    l1: int
    against: int

    @property
    def text(self) -> str:
        return str(self.essay["text"][0].as_py())

    def contrast(self, by_label: NDArray[np.floating]) -> Floats:
        return by_label[..., self.l1].astype(np.float64) - by_label[..., self.against]


@dataclass(frozen=True)
class Contributions:
    """Together they are the whole difference. The keys name their sources."""

    in_text: dict[str, Terms] = field(default_factory=dict)
    elsewhere: dict[str, float] = field(default_factory=lambda: {BASELINE: 0.0})

    def add_symbols(self, question: Question, family: Family, values: Floats, centre: float) -> None:
        """`centre` is the sum of an average essay's values. A position counts by how it departs from that."""
        if not len(values):
            self.elsewhere[BASELINE] -= centre
            return
        # Each token's positions in the family's stream. A space or a sentence's end goes with its token.
        positions = [
            len(token) + 1 if family.kind == "characters" else 1 + (number == len(sentence))
            for sentence in question.essay["tokens"][0].as_py()
            for number, token in enumerate(sentence, start=1)
        ]
        by_token = np.add.reduceat(values - centre / len(values), offsets_of(positions)[:-1])
        source = f"language models of {family.kind}, order {family.order}"
        self.in_text[source] = token_terms(question, by_token)


def feature_terms(
    occurrences: Occurrences, keys: Keys, features: sparse.csr_matrix, weights: Floats
) -> Terms:
    """Each feature of one text times its weight, in equal parts on its occurrences.

    `weights` has an entry for each of the features that the text has.
    """
    entries = columns_of(occurrences.keys, keys[features.indices])
    known, entries = entries >= 0, entries[entries >= 0]
    each = (features.data * weights)[entries] / np.bincount(entries)[entries]
    return Terms(occurrences.starts[known], occurrences.ends[known], each)


def token_terms(question: Question, values: Floats) -> Terms:
    """One value for each of the essay's tokens."""
    tokens = chain.from_iterable(question.essay["tokens"][0].as_py())
    return Terms(*token_spans(question.text, tokens), values)


def token_spans(text: str, tokens: Iterable[str]) -> tuple[Positions, Positions]:
    """Where each token starts and ends in its text.

    CoNLL-U may split "zum" into words that the text does not spell. Such a token has an empty span, at the
    end of the one before it.
    """
    starts, ends, reached = [], [], 0
    for token in tokens:
        found = text.find(token, reached)
        starts.append(reached if found < 0 else found)
        reached = reached if found < 0 else found + len(token)
        ends.append(reached)
    return np.array(starts, np.int64), np.array(ends, np.int64)
