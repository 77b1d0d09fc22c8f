"""A stack's two classifiers, what they see of essays, and scoring with them: the paper's Figure 2."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_expit, softmax

from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.sentences import FAMILIES, Measures, Sentences
from nli_spark.features.sparse.weighting import DenseScale, NgramScale
from nli_spark.settings import Settings
from nli_spark.settings.systems import Architecture
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Classifier, KenlmScores, Rows, Scores
from nli_spark.systems.linear import LinearModel

Probabilities = NDArray[np.float64]  # sentences x labels
_SENTENCE_FILE = "sentences.npz"
_DOCUMENT_FILE = "documents.npz"
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class FeatureSet:
    orders: dict[str, int]  # the longest n-gram of each family
    measures: list[str]  # of "lengths" and "type-token-ratios"


@dataclass(frozen=True)
class Design:
    architecture: Architecture
    sentence: FeatureSet
    document: FeatureSet

    @property
    def classifies_sentences(self) -> bool:
        return self.architecture != "not-stacked"

    @property
    def classifies_documents(self) -> bool:
        return self.architecture in ("stacked", "not-stacked")


@dataclass(frozen=True)
class Texts:
    """What one classifier sees, before any vocabulary or scaling: a row for each sentence, or each essay."""

    counts: Mapping[str, NgramCounts]  # by family
    tokens: Rows
    dense: NDArray[np.float64]


@dataclass(frozen=True)
class Extracted:
    """The counts and measures of some essays."""

    measures: Measures
    counts: Mapping[str, NgramCounts]  # by family, with a row for each sentence

    @classmethod
    def of(cls, block: pa.RecordBatch, orders: Mapping[str, int]) -> Self:
        sentences = Sentences(block)
        counts = {name: FAMILIES[name].count(sentences, order) for name, order in orders.items()}
        return cls(Measures.of(sentences), counts)

    def sentences(self, features: FeatureSet) -> Texts:
        lengths = self.measures.sentence_lengths()
        dense = lengths if "lengths" in features.measures else lengths[:, :0]
        return Texts({name: self.counts[name] for name in features.orders}, self.measures.tokens, dense)

    def documents(self, features: FeatureSet, probabilities: Probabilities | None) -> Texts:
        measures = self.measures
        dense = [np.empty((len(measures.sentences), 0))]
        if "lengths" in features.measures:
            dense.append(measures.essay_lengths())
        if "type-token-ratios" in features.measures:
            dense.append(measures.type_token_ratios)
        if probabilities is not None:
            dense.extend(measures.summaries(probabilities))
        return Texts(self._by_essay, measures.essay_tokens, np.hstack(dense))

    @cached_property
    def _by_essay(self) -> dict[str, NgramCounts]:
        return {name: counts.summed(self.measures.offsets) for name, counts in self.counts.items()}


@dataclass(frozen=True)
class LevelModel:
    """Either classifier. The rows of `linear.weights` are each family's n-grams, then the dense features."""

    ngrams: dict[str, NgramScale]
    dense: DenseScale
    linear: LinearModel

    @classmethod
    def fit(
        cls, texts: Texts, rows: Rows, min_count: int, learn: Callable[[sparse.csr_matrix], LinearModel]
    ) -> Self:
        """On these rows. An n-gram is a feature if they have it `min_count` times."""
        ngrams, parts, dense = {}, {}, DenseScale.fit(texts.dense[rows])
        for name, counts in texts.counts.items():
            ngrams[name], parts[name] = NgramScale.fit_transform(
                counts.take(rows), texts.tokens[rows], FAMILIES[name].weighting, min_count
            )
        matrix = sparse.hstack([*parts.values(), dense.transform(texts.dense[rows])], format="csr")
        parts.clear()  # The weights need the room.
        return cls(ngrams, dense, learn(matrix))

    def scores(self, texts: Texts, rows: Rows | None = None) -> Scores:
        """Of these rows, or else of all."""
        rows = np.arange(len(texts.tokens)) if rows is None else rows
        parts = [
            scale.transform(texts.counts[name].take(rows), texts.tokens[rows], FAMILIES[name].weighting)
            for name, scale in self.ngrams.items()
        ]
        parts.append(self.dense.transform(texts.dense[rows]))
        return self.linear.scores(sparse.hstack(parts, format="csr"))

    def probabilities(self, texts: Texts, rows: Rows | None = None) -> Probabilities:
        """As LIBLINEAR gives them: each label's logistic against the rest, over the sum of all."""
        return softmax(log_expit(self.scores(texts, rows)), axis=1)

    def save(self, file: Location) -> None:
        parts = {**self.ngrams, "dense": self.dense, "linear": self.linear}
        save_arrays(file, nested({name: vars(each) for name, each in parts.items()}))

    @classmethod
    def load(cls, file: Location, features: FeatureSet) -> Self:
        arrays = load_arrays(file)
        ngrams = {name: NgramScale(**part(arrays, name)) for name in FAMILIES if name in features.orders}
        return cls(ngrams, DenseScale(**part(arrays, "dense")), LinearModel(**part(arrays, "linear")))


def pooled_sentences(architecture: Architecture, probabilities: Probabilities, measures: Measures) -> Scores:
    """Essays' scores from the sentence classifier alone: the log of the average, or the share of votes."""
    average = measures.means(probabilities)
    if architecture == "average":
        scores = np.log(average.clip(_LEAST_PROBABILITY))
    else:
        votes = np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
        # Worth under one vote, the average only breaks ties.
        scores = measures.means(votes) + average / (2 * np.maximum(measures.sentences, 1)[:, None])
    # Only a label that was not trained on has no probability at all.
    return np.where((average == 0) & (measures.sentences > 0)[:, None], -np.inf, scores)


@dataclass(frozen=True)
class StackedClassifier(Classifier):
    design: Design
    sentence: LevelModel | None
    document: LevelModel | None

    @property
    def why_unexplained(self) -> str:
        return "a stacked model"

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        design, essays = self.design, Extracted.of(block, self.design.document.orders)
        probabilities = (
            self.sentence.probabilities(essays.sentences(design.sentence)) if self.sentence else None
        )
        if self.document:
            return self.document.scores(essays.documents(design.document, probabilities))
        assert probabilities is not None
        return pooled_sentences(design.architecture, probabilities, essays.measures)

    def save(self, folder: Location) -> dict[str, Any]:
        for name, level in ((_SENTENCE_FILE, self.sentence), (_DOCUMENT_FILE, self.document)):
            if level:
                level.save(folder / name)
        return asdict(self.design)

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        sentence, document = FeatureSet(**description["sentence"]), FeatureSet(**description["document"])
        design = Design(description["architecture"], sentence, document)
        return cls(
            design,
            LevelModel.load(folder / _SENTENCE_FILE, sentence) if design.classifies_sentences else None,
            LevelModel.load(folder / _DOCUMENT_FILE, document) if design.classifies_documents else None,
        )


CLASSIFIER = StackedClassifier
