"""A trained cross-entropy system: ARPA files that KenLM scores, and the SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.features.cross_entropy import (
    STATISTICS,
    cross_entropies,
    distance_terms,
    feature_matrix,
    indicators,
    text_statistics,
)
from nli_spark.features.stored_models import open_models
from nli_spark.features.streams import ModelFiles
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question
from nli_spark.lm.loading import require_loadable
from nli_spark.settings import Settings
from nli_spark.settings.systems import Kernel
from nli_spark.storage.arrays import load_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Classifier, KenlmScores, Scores

SVM_NAME = "svm.npz"
REST = -1  # the opponent in one-vs-all
POLYNOMIAL = {"degree": 3, "coef0": 1.0}  # as scikit-learn names them
_LEAD_OF_THE_WINNER = 1e-6


@dataclass(frozen=True)
class Svm:
    """A trained multi-class SVM as plain arrays, which scores without scikit-learn."""

    kernel: Kernel
    trained: NDArray[np.bool_]  # by label: whether it had training essays
    mean: Floats
    deviation: Floats
    sides: NDArray[np.int64]  # for each two-class machine, its positive label and its negative one
    support: Floats  # the scaled support vectors of all machines; none if linear
    weights: Floats  # support vectors x machines, or features x machines if linear
    intercepts: Floats

    def scores(self, features: Floats) -> Floats:
        """Texts x labels: the smallest margin over any opponent. The winner of the vote is kept on top."""
        margins = self.margins(features)
        scores = np.tile(np.where(self.trained, np.inf, -np.inf), (len(features), 1))
        votes = np.zeros_like(scores)
        for margin, (positive, negative) in zip(margins.T, self.sides, strict=True):
            scores[:, positive] = np.minimum(scores[:, positive], margin)
            if negative != REST:
                scores[:, negative] = np.minimum(scores[:, negative], -margin)
                votes[np.arange(len(votes)), np.where(margin > 0, positive, negative)] += 1
        scores[np.isposinf(scores)] = 0  # a label with no opponent
        # Only where no label beats all others can the vote and the smallest margins disagree.
        winners = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf).argmax(axis=1)
        overruled = np.flatnonzero(winners != scores.argmax(axis=1))
        scores[overruled, winners[overruled]] = scores[overruled].max(axis=1) + _LEAD_OF_THE_WINNER
        return scores

    def margins(self, features: Floats) -> Floats:
        """Texts x machines: the decision values. The kernels are scikit-learn's, with gamma="auto"."""
        basis = scaled = standardise(features, self.mean, self.deviation)
        gamma, products = 1 / scaled.shape[1], scaled @ self.support.T
        if self.kernel == "poly":
            basis = (gamma * products + POLYNOMIAL["coef0"]) ** POLYNOMIAL["degree"]
        elif self.kernel == "rbf":
            distances = (scaled**2).sum(axis=1)[:, None] + (self.support**2).sum(axis=1) - 2 * products
            basis = np.exp(-gamma * distances)
        return basis @ self.weights + self.intercepts


def standardise(features: Floats, mean: Floats, deviation: Floats) -> Floats:
    """A feature that is NaN takes the training mean, and so adds nothing to a linear margin."""
    return np.nan_to_num((features - mean) / deviation)


@dataclass(frozen=True)
class CrossEntropyClassifier(Classifier):
    models: ModelFiles  # each L1's, and last the background's
    statistics: bool
    categories: Mapping[str, Sequence[str]]
    svm: Svm

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        models = open_models(settings, folder, description)
        require_loadable(max(family.order for family in models))
        fields: dict[str, Any] = dict(load_arrays(folder / SVM_NAME))
        svm = Svm(kernel=fields.pop("kernel").item(), **fields)
        return cls(models, description["statistics"], description["categories"], svm)

    @property
    def kenlm_files(self) -> ModelFiles:
        return self.models

    @property
    def why_unexplained(self) -> str | None:
        return None if self.svm.kernel == "linear" else f"an SVM with the {self.svm.kernel} kernel"

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return self.svm.scores(self._features(block, kenlm_scores))

    def explain(self, question: Question) -> Contributions:
        """One-vs-one, the difference is the margin of the two L1s' own machine."""
        svm, labels = self.svm, len(self.svm.trained)
        positive, negative = svm.sides.T
        speaks_for = (positive == question.l1) & np.isin(negative, (question.against, REST))
        speaks_against = (positive == question.against) & np.isin(negative, (question.l1, REST))
        signs = speaks_for.astype(np.float64) - speaks_against  # what each machine's margin adds to the lead
        weights = svm.weights @ signs
        [features] = self._features(question.essay, question.kenlm_scores)
        found = Contributions(elsewhere={BASELINE: float(svm.intercepts @ signs)})
        slopes = np.where(np.isnan(features), 0, weights / svm.deviation)
        for number, family in enumerate(self.models):
            own = slice(number * labels, (number + 1) * labels)
            values = slopes[own] @ distance_terms(question.kenlm_scores[family])
            found.add_symbols(question, family, values, float(slopes[own] @ svm.mean[own]))

        rest = (standardise(features, svm.mean, svm.deviation) * weights)[len(self.models) * labels :]
        of_statistics, of_categories = np.split(rest, [len(STATISTICS) if self.statistics else 0])
        if len(of_statistics):
            found.elsewhere["length and lexical variety"] = float(of_statistics.sum())
        if len(of_categories):
            found.elsewhere["prompt and proficiency"] = float(of_categories.sum())
        return found

    def _features(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Floats:
        others = [text_statistics(block["tokens"])] if self.statistics else []
        others += [indicators(block[name].to_pylist(), own) for name, own in sorted(self.categories.items())]
        return feature_matrix((cross_entropies(kenlm_scores[family]) for family in self.models), others)


CLASSIFIER = CrossEntropyClassifier
