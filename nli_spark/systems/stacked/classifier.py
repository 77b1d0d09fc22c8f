"""A stack's two classifiers, and scoring with them: the paper's Figure 2."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import log_expit, softmax

from nli_spark.features.sparse.sentences import FAMILIES, Essays, FeatureSet, Texts
from nli_spark.features.sparse.weighting import DenseScale, NgramScale
from nli_spark.settings import Settings
from nli_spark.settings.systems import Architecture
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Classifier, KenlmScores, Rows, Scores
from nli_spark.systems.linear import LinearModel

# The architectures that have each classifier.
BY_SENTENCES = ("stacked", "average", "vote")
BY_DOCUMENTS = ("stacked", "not-stacked")
_SENTENCE_FILE = "sentences.npz"
_DOCUMENT_FILE = "documents.npz"
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class LevelModel:
    """Either classifier. The rows of `linear.weights` are each family's n-grams, then the dense features."""

    ngrams: dict[str, NgramScale]
    dense: DenseScale
    linear: LinearModel

    def scores(self, texts: Texts, rows: Rows | None = None) -> Scores:
        """Of these rows, or else of all."""
        rows = np.arange(len(texts.tokens)) if rows is None else rows
        parts = [
            scale.transform(texts.counts[name].take(rows), texts.tokens[rows], FAMILIES[name].weighting)
            for name, scale in self.ngrams.items()
        ]
        parts.append(self.dense.transform(texts.dense[rows]))
        return self.linear.scores(sparse.hstack(parts, format="csr"))

    def probabilities(self, texts: Texts, rows: Rows | None = None) -> Scores:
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


def pooled_sentences(architecture: Architecture, probabilities: Scores, essays: Essays) -> Scores:
    """Essays' scores from the sentence classifier alone: the log of the average, or the share of votes."""
    average = essays.means(probabilities)
    if architecture == "average":
        scores = np.log(average.clip(_LEAST_PROBABILITY))
    else:
        votes = np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
        # Worth under one vote, the average only breaks ties.
        scores = essays.means(votes) + average / (2 * np.maximum(essays.sentences, 1)[:, None])
    # Only a label that was not trained on has no probability at all.
    return np.where((average == 0) & (essays.sentences > 0)[:, None], -np.inf, scores)


@dataclass(frozen=True)
class StackedClassifier(Classifier):
    architecture: Architecture
    features: FeatureSet
    sentence: LevelModel | None
    document: LevelModel | None
    why_unexplained = "a stacked model"

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        essays = Essays.of(block, self.features.orders)
        probabilities = None
        if self.sentence:
            probabilities = self.sentence.probabilities(essays.as_sentences(self.features))
        if self.document:
            return self.document.scores(essays.as_documents(self.features, probabilities))
        assert probabilities is not None
        return pooled_sentences(self.architecture, probabilities, essays)

    def save(self, folder: Location) -> dict[str, Any]:
        for name, level in ((_SENTENCE_FILE, self.sentence), (_DOCUMENT_FILE, self.document)):
            if level:
                level.save(folder / name)
        features = {"sentence": asdict(self.features.of_sentences), "document": asdict(self.features)}
        return {"architecture": self.architecture, **features}

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        architecture, features = description["architecture"], FeatureSet(**description["document"])
        sentence = document = None
        if architecture in BY_SENTENCES:
            sentence = LevelModel.load(folder / _SENTENCE_FILE, features.of_sentences)
        if architecture in BY_DOCUMENTS:
            document = LevelModel.load(folder / _DOCUMENT_FILE, features)
        return cls(architecture, features, sentence, document)


CLASSIFIER = StackedClassifier
