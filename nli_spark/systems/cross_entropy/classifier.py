"""A trained cross-entropy system: ARPA files that KenLM scores, and the SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.categories import indicators
from nli_spark.features.cross_entropy import Table, distance_terms, entropies, normalised
from nli_spark.features.statistics import STATISTICS, text_statistics
from nli_spark.features.stored_models import open_models
from nli_spark.features.streams import Family
from nli_spark.features.terms import BASELINE, Contributions, Question
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.cross_entropy.svm import Svm, standardise
from nli_spark.systems.interface import Classifier, KenlmScores, Scores

SVM_NAME = "svm.npz"


def feature_matrix(
    entropy_tables: Sequence[Table],
    statistics: Table | None,
    categories: Mapping[str, Sequence[str | None]],
    known: Mapping[str, Sequence[str]],
) -> Table:
    """The SVM's input, laid out in this one place for training and for new essays."""
    return np.hstack(
        [
            *map(normalised, entropy_tables),
            *([] if statistics is None else [statistics]),
            *(indicators(categories[name], known[name]) for name in sorted(known)),
        ]
    )


@dataclass(frozen=True)
class CrossEntropyClassifier(Classifier):
    models: Mapping[Family, Sequence[Location]]  # each L1's, and last the background's
    statistics: bool
    categories: Mapping[str, Sequence[str]]
    svm: Svm

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        models, svm = (
            open_models(settings, folder, description),
            Svm.from_arrays(load_arrays(folder / SVM_NAME)),
        )
        return cls(models, description["statistics"], description["categories"], svm)

    @property
    def kenlm_files(self) -> Mapping[Family, Sequence[Location]]:
        return self.models

    @property
    def why_unexplained(self) -> str | None:
        return None if self.svm.kernel == "linear" else f"an SVM with the {self.svm.kernel} kernel"

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return self.svm.scores(self._features(block, kenlm_scores))

    def explain(self, question: Question) -> Contributions:
        """One-vs-one, the difference is the margin of the two L1s' own machine."""
        svm, labels = self.svm, len(self.svm.trained)
        signs = svm.machine_signs(question.l1, question.against)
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

    def _features(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Table:
        return feature_matrix(
            [entropies([kenlm_scores[family]]) for family in self.models],
            text_statistics(block["tokens"]) if self.statistics else None,
            {name: block[name].to_pylist() for name in self.categories},
            self.categories,
        )


CLASSIFIER = CrossEntropyClassifier
