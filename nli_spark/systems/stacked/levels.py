"""The two classifiers. They share their features, and differ in what a text is: a sentence or an essay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit, softmax

from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.families import FAMILIES
from nli_spark.features.sparse.measures import Measures, Table
from nli_spark.features.sparse.scaling import DenseScale, NgramScale
from nli_spark.settings.stacked import Architecture
from nli_spark.storage.arrays import Arrays, nested, part
from nli_spark.systems.interface import Rows, Scores
from nli_spark.systems.linear.fitting import with_frequent_columns_first
from nli_spark.systems.linear.model import LinearModel
from nli_spark.systems.stacked.design import FeatureSet
from nli_spark.systems.stacked.extraction import Extracted

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Texts:
    """What a classifier sees, before any vocabulary or scaling."""

    counts: Callable[[str], NgramCounts]
    tokens: Rows
    dense: Table


def sentence_texts(essays: Extracted, features: FeatureSet) -> Texts:
    measures = essays.measures
    dense = measures.sentence_lengths() if "lengths" in features.measures else _no_columns(measures.tokens)
    return Texts(essays.counts, measures.tokens, dense)


def document_texts(essays: Extracted, features: FeatureSet, sentence_probabilities: Table | None) -> Texts:
    measures = essays.measures
    dense = [_no_columns(measures.sentences)]
    if "lengths" in features.measures:
        dense.append(measures.essay_lengths())
    if "type-token-ratios" in features.measures:
        dense.append(measures.type_token_ratios)
    if sentence_probabilities is not None:
        dense.extend(measures.summaries(sentence_probabilities))
    return Texts(
        lambda name: essays.counts(name).summed(measures.offsets), measures.essay_tokens, np.hstack(dense)
    )


@dataclass(frozen=True)
class LevelModel:
    """The rows of `linear.weights` are the n-grams of each family in turn, then the dense features."""

    ngrams: dict[str, NgramScale]
    dense: DenseScale
    linear: LinearModel

    @classmethod
    def fit(
        cls,
        texts: Texts,
        features: FeatureSet,
        min_count: int,
        learn: Callable[[sparse.csr_matrix], LinearModel],
    ) -> Self:
        ngrams, parts, dense = {}, {}, DenseScale.fit(texts.dense)
        for name in features.orders:
            ngrams[name], parts[name] = NgramScale.fit_transform(
                texts.counts(name), texts.tokens, FAMILIES[name].weighting, min_count
            )
        matrix = sparse.hstack([*parts.values(), dense.transform(texts.dense)], format="csr")
        parts.clear()  # LIBLINEAR's own copy of the matrix needs the room.
        return cls(ngrams, dense, with_frequent_columns_first(learn, matrix))

    def scores(self, texts: Texts) -> Scores:
        parts = [
            scale.transform(texts.counts(name), texts.tokens, FAMILIES[name].weighting)
            for name, scale in self.ngrams.items()
        ]
        return self.linear.scores(sparse.hstack([*parts, self.dense.transform(texts.dense)], format="csr"))

    def probabilities(self, texts: Texts) -> Table:
        """As LIBLINEAR gives them: each label's logistic against the rest, over the sum of all."""
        return softmax(log_expit(self.scores(texts)), axis=1)

    def to_arrays(self) -> Arrays:
        parts = {**self.ngrams, "dense": self.dense, "linear": self.linear}
        return nested({name: vars(each) for name, each in parts.items()})

    @classmethod
    def from_arrays(cls, arrays: Arrays, features: FeatureSet) -> Self:
        ngrams = {name: NgramScale(**part(arrays, name)) for name in FAMILIES if name in features.orders}
        return cls(ngrams, DenseScale(**part(arrays, "dense")), LinearModel(**part(arrays, "linear")))


def pooled_sentences(architecture: Architecture, probabilities: Table, measures: Measures) -> Scores:
    """Essays' scores from the sentence classifier alone: the log of the average, or the share of votes."""
    average = measures.means(probabilities)
    sentences = np.maximum(measures.sentences, 1)[:, None]
    if architecture == "average":
        scores = np.log(average.clip(_LEAST_PROBABILITY))
    else:
        votes = np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
        # Worth under one vote, the average only breaks ties.
        scores = measures.means(votes) + average / (2 * sentences)
    # Only a label that was not trained on has no probability at all.
    return np.where((average == 0) & (measures.sentences > 0)[:, None], -np.inf, scores)


def _no_columns(rows: Rows) -> Table:
    return np.empty((len(rows), 0))
