"""Cross-validation and training of the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.features.sparse.corpus import count_essays
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.tfidf import Tfidf
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.settings.stacked import TfidfSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System
from nli_spark.systems.linear.fitting import (
    LIBLINEAR_TOLERANCE,
    calibration_splits,
    fit_svm,
    in_parallel,
    inner_scores,
)
from nli_spark.systems.tfidf.classifier import TfidfClassifier, features

_TOLERANCE = 0.01


def text_ngrams(settings: TfidfSettings) -> tuple[TextNgrams, ...]:
    kinds = (
        TextNgrams("words", settings.word_order, lowercase=True),
        TextNgrams("characters", settings.character_order, lowercase=False),
    )
    return tuple(kind for kind in kinds if kind.order)


@dataclass(frozen=True)
class TfidfTrainer:
    """A corpus's counts, from which a model of any of its essays is made without reading them again."""

    ngrams: tuple[TextNgrams, ...]
    counts: Sequence[NgramCounts]
    targets: Rows
    labels: int
    settings: TfidfSettings
    seed: int

    @classmethod
    def of(cls, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> Self:
        tfidf_settings = settings.tfidf
        ngrams = text_ngrams(tfidf_settings)
        counts = [count_essays(cache, runner, corpus, kind, tfidf_settings.min_df) for kind in ngrams]
        return cls(ngrams, counts, corpus.targets, len(corpus.labels), tfidf_settings, settings.seed)

    @property
    def entries(self) -> int:
        return sum(counts.matrix.nnz for counts in self.counts)

    def fit(self, rows: Rows, tolerance: float = _TOLERANCE) -> TfidfClassifier:
        training = [counts.take(rows) for counts in self.counts]
        weightings = tuple(
            Tfidf.fit(counts.keys, counts.users(), len(rows), self.settings.min_df) for counts in training
        )
        matrix, cost = features(weightings, training), self.settings.cost
        linear = fit_svm(
            matrix, self.targets[rows], self.labels, cost=cost, seed=self.seed, tolerance=tolerance
        )
        return TfidfClassifier(self.ngrams, weightings, linear)

    def held_out(self, split: Split, tolerance: float = _TOLERANCE) -> Scores:
        model = self.fit(split.train, tolerance)
        return model.linear.scores(
            features(model.weightings, [counts.take(split.test) for counts in self.counts])
        )


class TfidfSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        return frozenset()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        trainer = self._trainer
        with progress("TF-IDF fits"):
            scores = in_parallel(trainer.held_out, splits, trainer.entries)
            if not calibrated:
                return [HeldOut(each, None) for each in scores]
            inner = self._inner_scores([split.train for split in splits])
        return [HeldOut(*each) for each in zip(scores, inner, strict=True)]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        trainer, everything = self._trainer, np.arange(len(self.corpus.targets))
        with progress("TF-IDF fits"):
            return trainer.fit(everything).save(folder), self._inner_scores([everything])[0]

    @cached_property
    def _trainer(self) -> TfidfTrainer:
        return TfidfTrainer.of(self.settings, self.cache, self.runner, self.corpus)

    def _inner_scores(self, training_sets: Sequence[Rows]) -> list[InnerScores]:
        trainer = self._trainer
        plans = [calibration_splits(self.corpus, rows, trainer.seed) for rows in training_sets]
        roughly = partial(trainer.held_out, tolerance=LIBLINEAR_TOLERANCE)
        splits = [split for plan in plans for split in plan]
        return inner_scores(plans, in_parallel(roughly, splits, trainer.entries))


SYSTEM = TfidfSystem
