"""Cross-validation and training of the baseline.

A large corpus is fitted in shards, as a least-squares SVM whose idf counts writers: LIBLINEAR would need
every feature in one process.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.corpus.trainable import require_memory
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.settings.systems import TfidfSettings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.member import MIN_WRITERS
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System
from nli_spark.systems.large.ridge import Features, Fitted, Model, Plan, fit_ridges
from nli_spark.systems.linear import (
    calibration_splits,
    fit_svm,
    in_parallel,
)
from nli_spark.systems.tfidf.classifier import TfidfClassifier, features

_TOLERANCE = 0.01
_INNER_TOLERANCE = 0.1  # LIBLINEAR's own default, which is enough for calibration
_BYTES_OF_A_WORD = 1000  # in the counts, and in the features of two fits at once


class TfidfSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        return frozenset()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        plans = [Plan(split, self._inner_splits(split.train) if calibrated else []) for split in splits]
        return [
            HeldOut(fitted.test, InnerScores(plan.inner_rows, fitted.inner) if calibrated else None)
            for plan, fitted in zip(plans, self._fit(plans), strict=True)
        ]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows = np.arange(len(self.corpus.targets))
        plan = Plan(Split("all", rows, rows[:0]), self._inner_splits(rows))
        [fitted] = self._fit([plan])
        assert fitted.model
        description = TfidfClassifier(self._ngrams, *fitted.model).save(folder)
        return description, InnerScores(plan.inner_rows, fitted.inner)

    @property
    def _ngrams(self) -> tuple[TextNgrams, ...]:
        kinds = (
            TextNgrams("words", self.settings.tfidf.word_order, lowercase=True),
            TextNgrams("characters", self.settings.tfidf.character_order, lowercase=False),
        )
        return tuple(kind for kind in kinds if kind.order)

    def _inner_splits(self, train: Rows) -> list[Split]:
        return calibration_splits(self.corpus, train, self.settings.seed)

    def _fit(self, plans: Sequence[Plan]) -> list[Fitted]:
        is_large = self.corpus.words > self.settings.ensemble.large_words
        return self._fit_in_shards(plans) if is_large else self._fit_on_driver(plans)

    def _fit_on_driver(self, plans: Sequence[Plan]) -> list[Fitted]:
        corpus, settings = self.corpus, self.settings.tfidf
        work = f"Fitting TF-IDF to {corpus.words:,} words in this process"
        require_memory(_BYTES_OF_A_WORD * corpus.words, work, "Lower ensemble.large_words.")
        counts = [self._count(kind) for kind in self._ngrams]
        trainer = _Trainer(counts, corpus, settings, self.settings.seed)
        with progress("Fitting TF-IDF"):
            return in_parallel(trainer.fit, plans, sum(each.matrix.nnz for each in counts))

    def _count(self, ngrams: TextNgrams) -> NgramCounts:
        """A row for each essay. No training set could keep an n-gram that is rarer than `min_df` in all."""
        texts = [block["text"].to_pylist() for block in self.corpus.blocks()]
        return NgramCounts.stacked(
            list(self.runner.map_batches(ngrams.count, texts)), self.settings.tfidf.min_df
        )

    def _fit_in_shards(self, plans: Sequence[Plan]) -> list[Fitted]:
        settings = self.settings.tfidf
        kinds = [Features(kind, "log", max(settings.min_df, MIN_WRITERS)) for kind in self._ngrams]
        return fit_ridges(self.runner, self.corpus, kinds, plans, penalty=1 / (2 * settings.cost))


@dataclass(frozen=True)
class _Trainer:
    """A corpus's counts, from which a model of any of its essays is made, perhaps in another process."""

    counts: Sequence[NgramCounts]
    corpus: Corpus
    settings: TfidfSettings
    seed: int

    def fit(self, plan: Plan) -> Fitted:
        model = self._model(plan.split.train, _TOLERANCE)
        test = self._scores(model, plan.split.test)
        inner = [self._scores(self._model(split.train, _INNER_TOLERANCE), split.test) for split in plan.inner]
        return Fitted(test, np.vstack([test[:0], *inner]), None if len(test) else model)

    def _model(self, rows: Rows, tolerance: float) -> Model:
        corpus, training = self.corpus, [counts.take(rows) for counts in self.counts]
        weightings = []
        for counts in training:
            users = np.where(counts.users(corpus.groups[rows]) >= MIN_WRITERS, counts.users(), 0)
            weightings.append(Tfidf.fit(counts.keys, users, len(rows), self.settings.min_df))
        return tuple(weightings), fit_svm(
            features(weightings, training),
            corpus.targets[rows],
            len(corpus.labels),
            cost=self.settings.cost,
            seed=self.seed,
            tolerance=tolerance,
            weights=None if corpus.weights is None else corpus.weights[rows],
        )

    def _scores(self, model: Model, rows: Rows) -> Scores:
        weightings, linear = model
        return linear.scores(features(weightings, [counts.take(rows) for counts in self.counts]))


SYSTEM = TfidfSystem
