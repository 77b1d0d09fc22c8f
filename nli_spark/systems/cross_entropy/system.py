"""Cross-validation and training of the cross-entropy system. The driver holds only the essays' features."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.features.background import Background, has_background
from nli_spark.features.cross_entropy import CATEGORIES, known_values, text_statistics
from nli_spark.features.l1_models import LeaveOneOut, TrainingTexts, arpa_models
from nli_spark.features.stored_models import GivenBackground, copy_models
from nli_spark.features.streams import Family, layers_of, usable_families, wanted_layers
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.systems.cross_entropy.classifier import SVM_NAME, feature_matrix
from nli_spark.systems.cross_entropy.tuning import SvmTrainer, Tuned
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Split, System

POOLED_NAME = "pooled.arpa"
_ENTROPIES_NAME = "entropies.npz"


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
        return corpus.annotator.layers if has_background(settings) else corpus.layers

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        return CATEGORIES if settings.cross_entropy.prompt_and_proficiency else ()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        results, by_split = [], list(self._features(splits))
        with progress("Training the SVMs"):
            for split, features in zip(splits, by_split, strict=True):
                training, test = np.split(features, [len(split.train)])
                tuned = self._tune(training, split.train)
                results.append(HeldOut(tuned.svm.scores(test), InnerScores(split.train, tuned.inner_scores)))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        settings, rows = self.settings.cross_entropy, np.arange(len(self.corpus.targets))
        [features] = self._features([Split("all", rows, rows[:0])])
        with progress("Training the SVM"):
            tuned = self._tune(features, rows)
        save_arrays(folder / SVM_NAME, tuned.svm.to_arrays())
        description = {
            **self._save_models(folder),
            "smoothing": settings.smoothing,
            "statistics": settings.statistics,
            "categories": self._known_categories(rows),
            "cost": tuned.cost,
        }
        return description, InnerScores(rows, tuned.inner_scores)

    def entropies(self, splits: Sequence[Split]) -> dict[Family, list[NDArray[np.float64]]]:
        """By family and split: H of the training and then the test essays, under each Mi and then MG."""
        corpus, smoothing, labels = (
            self.corpus,
            self.settings.cross_entropy.smoothing,
            len(self.corpus.labels),
        )
        pairs, ids = [(split.train, split.test) for split in splits], corpus.essays["id"].tolist()
        design = LeaveOneOut(ids, corpus.targets, labels, corpus.groups, pairs, smoothing, self._is_pooled)

        def build(folders: Mapping[Family, Location]) -> None:
            for family, by_split in design.entropies(self.runner, corpus.table, list(folders)).items():
                save_arrays(
                    folders[family] / _ENTROPIES_NAME, {str(n): each for n, each in enumerate(by_split)}
                )

        keys = {family: [corpus.fingerprint, vars(design), vars(family)] for family in self._families}
        stages = self.cache.stages("Scoring by leave-one-out", keys, build)
        found = {
            family: list(load_arrays(stages[family].folder / _ENTROPIES_NAME).values()) for family in keys
        }
        background = Background(self.settings, self.cache, self.runner)
        for family, general in background.entropies(corpus, self._background).items():
            found[family] = [
                np.column_stack([own[:, :labels], general[np.concatenate(pair)]])
                for own, pair in zip(found[family], pairs, strict=True)
            ]
        return found

    @cached_property
    def _families(self) -> list[Family]:
        layers = self.usable_layers(self.settings, self.corpus)
        if "tags" in self.corpus.layers - layers:
            log.info("The essays' tags are left out, since the background needs a tagger for its own.")
        return usable_families(self.settings.cross_entropy, layers)

    @cached_property
    def _background(self) -> dict[Family, Location]:
        return Background(self.settings, self.cache, self.runner).models(
            self.corpus.annotator, self._families
        )

    @property
    def _is_pooled(self) -> bool:
        """Whether the pooled training essays must serve as some family's background."""
        return len(self._background) < len(self._families)

    def _features(self, splits: Sequence[Split]) -> Iterator[NDArray[np.float64]]:
        """For each split, the rows of its training essays and then of its test essays."""
        essays, entropies = self.corpus.essays, self.entropies(splits)
        for name in self.categories(self.settings):
            if essays[name].isna().all():
                log.info("The essays have no %s, so it is no feature.", name)
        statistics = self._statistics() if self.settings.cross_entropy.statistics else None
        for number, split in enumerate(splits):
            rows = np.concatenate([split.train, split.test])
            yield feature_matrix(
                [entropies[family][number] for family in self._families],
                None if statistics is None else statistics[rows],
                {name: essays[name].iloc[rows].tolist() for name in CATEGORIES},
                self._known_categories(split.train),
            )

    def _statistics(self) -> NDArray[np.float64]:
        with progress("Measuring lexical variety"):
            found = self.corpus.map_batches(
                self.runner, lambda batch, rows: (rows, text_statistics(batch["tokens"]))
            )
            rows, statistics = zip(*found, strict=True)
        return np.vstack(statistics)[np.concatenate(rows).argsort()]

    def _known_categories(self, rows: Rows) -> dict[str, list[str]]:
        names = self.categories(self.settings)
        return {name: known_values(self.corpus.essays[name].iloc[rows].dropna().tolist()) for name in names}

    def _tune(self, features: NDArray[np.float64], rows: Rows) -> Tuned:
        corpus, settings = self.corpus, self.settings.cross_entropy
        trainer = SvmTrainer(len(corpus.labels), settings.kernel, settings.multiclass, self.settings.seed)
        weights = None if corpus.weights is None else corpus.weights[rows]
        return trainer.tune(features, corpus.targets[rows], corpus.groups[rows], weights)

    def _save_models(self, folder: Location) -> dict[str, Any]:
        """Each L1's models, and then the background's, or a reference to them, or the pooled essays'."""
        settings, reference, referred_to = self.settings.cross_entropy, None, {}
        texts = texts_by_l1(self.corpus, self._families, pooled=self._is_pooled)
        title = "Building the L1 models"
        models = arpa_models(self.cache, self.runner, title, texts, self._families, settings.smoothing)
        if settings.background_by_reference:
            given = GivenBackground.open(Location.parse(str(settings.background_models)))
            reference = {"path": given.path.uri, "fingerprint": given.fingerprint}
            referred_to = given.serving(self._families)
        for family, file in self._background.items():
            models[family][len(self.corpus.labels) :] = [] if family in referred_to else [file]
        return {"families": copy_models(models, folder), "background_reference": reference}


def texts_by_l1(corpus: Corpus, families: Sequence[Family], *, pooled: bool) -> TrainingTexts:
    """A model of each L1's essays and, with `pooled`, a last one of all of them."""
    targets, labels = corpus.targets, corpus.labels
    words = (re.findall(r"[A-Za-z0-9]+", label[:40]) for label in labels)
    names = ["-".join([f"{number:02}", *own]) + ".arpa" for number, own in enumerate(words)]

    def divide(batch: pa.RecordBatch, rows: Rows) -> list[pa.RecordBatch]:
        return [batch.filter(targets[rows] == target) for target in range(len(labels))] + [batch] * pooled

    columns, key = ["id", *sorted(layers_of(families))], fingerprint(corpus.fingerprint, targets)
    return TrainingTexts(
        corpus.table, columns, key, names + [POOLED_NAME] * pooled, corpus.with_numbers(divide)
    )


SYSTEM = CrossEntropySystem
