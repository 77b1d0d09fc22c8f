"""A member is a linear model of one kind of TF-IDF rows. The ensemble and the baseline are sums of members.

Training takes a `Recipe` for each member and a `Plan` for each split, and gives a `Fit` of the two.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Damping, Tfidf
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question, Terms, feature_terms
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import KenlmScores, Rows, Scores, Split
from nli_spark.systems.linear import LinearModel

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus

CHARACTERS = TextNgrams("characters", 5, lowercase=False, layout=True)
WORDS = TextNgrams("words", 2, lowercase=True)

Features = TextNgrams | Substitutions
LearnFeatures = Callable[[TextNgrams, Sequence[str], Rows], Features]


@dataclass(frozen=True)
class Member:
    """An ensemble's combiners are multiplied into its weights, with a column for each L1 under each."""

    features: Features
    tfidf: Tfidf
    linear: LinearModel

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return self.of_counts(self.features.count(block["text"].to_pylist()))

    def of_counts(self, counts: NgramCounts) -> Scores:
        return self.linear.scores(self.tfidf.transform(counts))

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        """Add to `found` the terms whose sum is `scores @ contrast` for the question's text."""
        row = self.tfidf.transform(self.features.count([question.text]))
        weights = self.linear.weights[row.indices] @ contrast
        terms = feature_terms(self.features.occurrences(question.text), self.tfidf.keys, row, weights)
        if earlier := found.in_text.get(self.features.name):  # A large ensemble has two members of words.
            terms = Terms(**{name: np.append(own, vars(terms)[name]) for name, own in vars(earlier).items()})
        found.in_text[self.features.name] = terms
        found.elsewhere[BASELINE] += float(self.linear.intercepts @ contrast)

    def save(self, file: Location) -> dict[str, Any]:
        """Write its arrays, and return the JSON that `load` needs with them."""
        parts: dict[str, Arrays] = {"tfidf": vars(self.tfidf), "linear": vars(self.linear)}
        ngrams = self.features
        if isinstance(ngrams, Substitutions):
            parts["substitutions"] = {name: each for name, each in vars(ngrams).items() if name != "words"}
            ngrams = ngrams.words
        save_arrays(file, nested(parts))
        return {"kind": "kernel", "file": file.name, "ngrams": vars(ngrams)}

    @classmethod
    def load(cls, file: Location, description: Mapping[str, Any]) -> Self:
        arrays, ngrams = load_arrays(file), TextNgrams.stored(description["ngrams"])
        tables = part(arrays, "substitutions")
        features = Substitutions(ngrams, **tables) if tables else ngrams
        return cls(features, Tfidf.from_arrays(part(arrays, "tfidf")), LinearModel(**part(arrays, "linear")))


def as_members(ngrams: Sequence[TextNgrams], tfidfs: Sequence[Tfidf], linear: LinearModel) -> list[Member]:
    """One model of several kinds of n-grams, whose weights lie one below the other, as a sum of members."""
    weights = np.split(linear.weights, np.cumsum([len(tfidf.keys) for tfidf in tfidfs])[:-1])
    models = [LinearModel(own, linear.intercepts / len(weights)) for own in weights]
    return list(map(Member, ngrams, tfidfs, models))


@dataclass(frozen=True)
class Recipe:
    """How one member is made. `learn_features` takes its `ngrams`, and a fold's texts and their writers."""

    name: str
    ngrams: TextNgrams
    damping: Damping
    prior: float = 0.6  # of its weight in the ensemble
    # A function that has been pickled for a task may not equal itself.
    learn_features: LearnFeatures | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Plan:
    """A split, and inner splits of its training essays, whose scores a combiner or a calibration needs.

    An inner split scores an essay without its writer. Those `by_prompt` leave out its prompt too.
    """

    split: Split
    by_writer: Sequence[Split] = ()
    by_prompt: Sequence[Split] = ()

    @property
    def inner(self) -> list[Split]:
        return [*self.by_writer, *self.by_prompt]

    @property
    def leaves_out_prompts(self) -> bool:
        """Whether more than half of the inner splits' essays are scored without their prompt."""
        return 2 * len(tested_rows(self.by_prompt)) > len(np.unique(tested_rows(self.inner)))


@dataclass(frozen=True)
class Fit:
    """What has been learnt from one plan. Scores are [essays, L1s]."""

    test: Scores
    inner: Scores  # of `tested_rows(plan.inner)`
    members: Sequence[Member]  # kept only by the final fit, whose split tests no essay


def tested_rows(splits: Sequence[Split]) -> Rows:
    """The test essays of each split in turn."""
    return np.concatenate([np.empty(0, np.int64), *(split.test for split in splits)])


def count_essays(runner: Runner, corpus: "Corpus", ngrams: TextNgrams, min_count: int = 0) -> NgramCounts:
    """A row for each essay, counted where the text is."""
    blocks, places = corpus.map_blocks(runner, lambda block: ngrams.count(block["text"].to_pylist()))
    return NgramCounts.stacked(blocks, min_count).take(places)


def weights_of(corpus: "Corpus", rows: Rows) -> Floats:
    """These essays' sample weights, with the mean 1."""
    if corpus.weights is None or not len(rows):
        return np.ones(len(rows))
    return corpus.weights[rows] / corpus.weights[rows].mean()
