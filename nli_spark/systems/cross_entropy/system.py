"""Cross-validation and training of the cross-entropy system. The driver holds only the essays' features."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.features.background import Background
from nli_spark.features.cross_entropy import (
    CATEGORIES,
    Floats,
    feature_matrix,
    indicators,
    known_values,
    text_statistics,
)
from nli_spark.features.l1_models import LanguageModels, Round, members_of
from nli_spark.features.stored_models import GivenBackground, copy_models
from nli_spark.features.streams import Family, usable_families, wanted_layers
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.arrays import Arrays, cached_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.cross_entropy.classifier import SVM_NAME, Svm
from nli_spark.systems.cross_entropy.tuning import SvmTrainer
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Split, System

_OUTSIDERS = -1  # a group that no training essay is in


class CrossEntropySystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        if settings.cross_entropy.background_by_reference and not settings.cross_entropy.background_models:
            raise SettingsError(
                "cross_entropy.background_by_reference has nothing to refer to. "
                "Run build_background, and give its output as --background-models."
            )
        return wanted_layers(settings.cross_entropy)

    @staticmethod
    def usable_layers(settings: Settings, corpus: Corpus) -> frozenset[Layer]:
        """CoNLL-U essays bring their own tags, but a background has only those that the annotator makes."""
        has_background = settings.cross_entropy.background_models or settings.background.path
        return corpus.annotator.layers if has_background else corpus.layers

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        return CATEGORIES if settings.cross_entropy.prompt_and_proficiency else ()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        results, by_split = [], self._features(splits)
        with progress("Training the SVMs"):
            for split, features in zip(splits, by_split, strict=True):
                svm, _, inner = self._train(features, split.train)
                results.append(HeldOut(svm.scores(features[split.test]), inner))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        settings, rows = self.settings.cross_entropy, self.final_split.train
        [features] = self._features([self.final_split])
        with progress("Training the SVM"):
            svm, cost, inner = self._train(features, rows)
        save_arrays(folder / SVM_NAME, vars(svm))
        description = {
            **self._save_models(folder),
            "smoothing": settings.smoothing,
            "statistics": settings.statistics,
            "categories": self._known_categories(rows),
            "cost": cost,
        }
        return description, inner

    def entropies(self, splits: Sequence[Split]) -> dict[Family, Floats]:
        """For each family, H as splits x essays x models. The models are each Mi, and then MG."""
        corpus, labels, rounds = self.corpus, len(self.corpus.labels), []
        for split in splits:
            # A test essay meets the whole model, as a new one would, even where folds divide an author.
            groups = corpus.groups.copy()
            groups[split.test] = _OUTSIDERS
            models = members_of(split.train, corpus.targets, labels, pooled=self._is_pooled)
            rounds.append(Round(models, np.union1d(split.train, split.test), groups))
        lm = LanguageModels(self.cache, self.runner, self.settings.cross_entropy.smoothing)

        def score(families: list[Family]) -> list[Arrays]:
            found = lm.leave_one_out(corpus.table, corpus.essays["id"].tolist(), rounds, families)
            return [{"H": of_family} for of_family in found.values()]

        keys = {family: [corpus.fingerprint, rounds, lm.smoothing, vars(family)] for family in self._families}
        stored = cached_arrays(self.cache, "Scoring by leave-one-out", keys, score)
        found = {family: arrays["H"] for family, arrays in stored.items()}
        for family, general in lm.background_entropies(corpus, self._background).items():
            found[family] = np.dstack([found[family][:, :, :labels], np.tile(general, (len(splits), 1))])
        return found

    @cached_property
    def _families(self) -> list[Family]:
        layers = self.usable_layers(self.settings, self.corpus)
        if "tags" in self.corpus.layers - layers:
            log.info("The essays' tags are left out, since the background needs a tagger for its own.")
        return usable_families(self.settings.cross_entropy, layers)

    @cached_property
    def _background(self) -> dict[Family, Location]:
        background = Background(self.settings, self.cache, self.runner)
        return background.models(self.corpus.annotator, self._families)

    @property
    def _is_pooled(self) -> bool:
        """Whether the pooled training essays must serve as some family's background."""
        return len(self._background) < len(self._families)

    def _features(self, splits: Sequence[Split]) -> list[Floats]:
        """For each split, essays x features."""
        essays, entropies, statistics = self.corpus.essays, self.entropies(splits), []
        for name in self.categories(self.settings):
            if essays[name].isna().all():
                log.info("The essays have no %s, so it is no feature.", name)
        if self.settings.cross_entropy.statistics:
            with progress("Measuring lexical variety"):
                by_essay = self.corpus.map_essays(self.runner, lambda block: text_statistics(block["tokens"]))
            statistics = [np.array(by_essay)]
        features = []
        for split, *of_families in zip(splits, *entropies.values(), strict=True):
            known = self._known_categories(split.train)
            categories = [indicators(essays[name].tolist(), known[name]) for name in sorted(known)]
            features.append(feature_matrix(of_families, statistics + categories))
        return features

    def _known_categories(self, rows: Rows) -> dict[str, list[str]]:
        names = self.categories(self.settings)
        return {name: known_values(self.corpus.essays[name].iloc[rows].dropna().tolist()) for name in names}

    def _train(self, features: Floats, rows: Rows) -> tuple[Svm, float, InnerScores]:
        """An SVM of these essays, the cost that was best for them, and their held-out scores at that cost."""
        corpus, settings = self.corpus, self.settings.cross_entropy
        trainer = SvmTrainer(len(corpus.labels), settings.kernel, settings.multiclass, self.settings.seed)
        weights = np.ones(len(rows)) if corpus.weights is None else corpus.weights[rows]
        training = features[rows], corpus.targets[rows], weights
        cost, scores = trainer.best_cost(*training, corpus.groups[rows])
        return trainer.train(*training, cost), cost, InnerScores(rows, scores)

    def _save_models(self, folder: Location) -> dict[str, Any]:
        """Each L1's models, and then the background's, or a reference to them, or the pooled essays'."""
        settings, families = self.settings.cross_entropy, self._families
        lm = LanguageModels(self.cache, self.runner, settings.smoothing)
        models = lm.of_l1s(self.corpus, families, self._is_pooled)
        reference, referred_to = None, {}
        if settings.background_by_reference:
            given = GivenBackground.open(Location.parse(str(settings.background_models)))
            reference = {"path": given.path.uri, "fingerprint": given.fingerprint}
            referred_to = given.serving(families)
        for family, file in self._background.items():
            models[family][len(self.corpus.labels) :] = [] if family in referred_to else [file]
        return {"families": copy_models(models, folder), "background_reference": reference}


SYSTEM = CrossEntropySystem
