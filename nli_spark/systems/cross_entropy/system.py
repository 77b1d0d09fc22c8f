"""Cross-validation and training of the cross-entropy system."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.features.background import background_models, has_background
from nli_spark.features.categories import CATEGORIES, known_values
from nli_spark.features.cross_entropy import Table
from nli_spark.features.l1_models import keep_models
from nli_spark.features.statistics import text_statistics
from nli_spark.features.stored_models import check_reference
from nli_spark.features.streams import Family
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.cross_entropy.classifier import SVM_NAME, feature_matrix
from nli_spark.systems.cross_entropy.families import usable_families, wanted_layers
from nli_spark.systems.cross_entropy.tables import entropy_tables
from nli_spark.systems.cross_entropy.tuning import SvmTrainer, Tuned
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Split, System


class CrossEntropySystem(System):
    def __init__(self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> None:
        super().__init__(settings, cache, runner, corpus)
        self._settings = settings.cross_entropy
        layers = self.usable_layers(settings, corpus)
        if "tags" in corpus.layers - layers:
            log.info("The essays' tags are left out, since the background needs a tagger for its own.")
        self._families = usable_families(self._settings, layers)

    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        check_reference(settings.cross_entropy)
        return wanted_layers(settings.cross_entropy)

    @staticmethod
    def usable_layers(settings: Settings, corpus: Corpus) -> frozenset[Layer]:
        """CoNLL-U essays bring their own tags, but a background has only those that the annotator makes."""
        return corpus.annotator.layers if has_background(settings) else corpus.layers

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        return CATEGORIES if settings.cross_entropy.prompt_and_proficiency else ()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        results = []
        features = self._features(splits)
        with progress("Training the SVMs"):
            for split, table in zip(splits, features, strict=True):
                training, test = np.split(table, [len(split.train)])
                tuned = self._tune(training, split.train)
                results.append(HeldOut(tuned.svm.scores(test), InnerScores(split.train, tuned.inner_scores)))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows = np.arange(len(self.corpus.targets))
        [features] = self._features([Split("all", rows, rows[:0])])
        tuned = self._tune(features, rows)
        save_arrays(folder / SVM_NAME, tuned.svm.to_arrays())
        description = {
            **keep_models(
                self.settings,
                self.cache,
                self.runner,
                self.corpus,
                self._families,
                self._background,
                folder,
                pooled=True,
            ),
            "statistics": self._settings.statistics,
            "categories": self._known_categories(rows),
            "cost": tuned.cost,
        }
        return description, InnerScores(rows, tuned.inner_scores)

    @cached_property
    def _background(self) -> Mapping[Family, Location]:
        return background_models(
            self.settings, self.cache, self.runner, self.corpus.annotator, self._families
        )

    def _features(self, splits: Sequence[Split]) -> Iterator[Table]:
        """For each split, the rows of its training essays and then of its test essays."""
        essays = self.corpus.essays
        if self._settings.prompt_and_proficiency:
            for name in CATEGORIES:
                if essays[name].isna().all():
                    log.info("The essays have no %s, so it is no feature.", name)
        entropies = entropy_tables(
            self.settings, self.cache, self.runner, self.corpus, splits, self._families, self._background
        )
        statistics = None
        if self._settings.statistics:
            statistics = np.vstack([text_statistics(block["tokens"]) for block in self.corpus.blocks()])

        def features(split: Split, tables: Sequence[Table]) -> Table:
            rows = np.concatenate([split.train, split.test])
            return feature_matrix(
                tables,
                None if statistics is None else statistics[rows],
                {name: essays[name].iloc[rows].tolist() for name in CATEGORIES},
                self._known_categories(split.train),
            )

        return map(features, splits, entropies)

    def _known_categories(self, rows: Rows) -> dict[str, list[str]]:
        names = self.categories(self.settings)
        return {name: known_values(self.corpus.essays[name].iloc[rows].dropna().tolist()) for name in names}

    def _tune(self, features: Table, rows: Rows) -> Tuned:
        corpus, settings = self.corpus, self._settings
        trainer = SvmTrainer(len(corpus.labels), settings.kernel, settings.multiclass, self.settings.seed)
        return trainer.tune(features, corpus.targets[rows], corpus.groups[rows])


SYSTEM = CrossEntropySystem
