"""Training a stack: the paper's Figure 1. Features are counted by the runner, and fitted on the driver."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray

from nli_spark.annotate.schema import Layer
from nli_spark.corpus.trainable import require_memory
from nli_spark.errors import SettingsError
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.sentences import FAMILIES, Measures
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.settings.systems import StackedSettings
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System, grouped_splits
from nli_spark.systems.linear import calibration_splits
from nli_spark.systems.stacked.classifier import (
    Design,
    Extracted,
    FeatureSet,
    LevelModel,
    Probabilities,
    StackedClassifier,
    Texts,
    pooled_sentences,
)
from nli_spark.systems.stacked.solver import fit_linear

Result = TypeVar("Result")

# The paper's folds, and its thresholds for an n-gram's occurrences in the training essays.
_SENTENCE_FOLDS = 5
_MIN_SENTENCE_COUNT = 2
_MIN_DOCUMENT_COUNT = 3
_OF_DOCUMENTS_ONLY = ("prompt", "type-token-ratios")
_MEASURES = "measures"
_FILE_NAME = "arrays.npz"
# A block's counts take 15 MB, and those of one Spark job must fit the driver's JVM.
_BLOCKS_IN_A_JOB = 16
_CHARACTERS_IN_A_WORD = 6
# For each occurrence of an n-gram: the counts by sentence and by essay, and each running fit's two copies.
_BYTES_OF_COUNTS, _BYTES_OF_A_FIT = 12, 12


def design_for(settings: StackedSettings, layers: frozenset[Layer]) -> Design:
    """The features that the settings ask for, as far as these layers allow."""
    wanted = set[str](settings.features)
    lacking = {name for name in wanted & FAMILIES.keys() if not layers.issuperset(FAMILIES[name].layers)}
    if lacking:
        log.info("The essays lack the annotation for these features: %s.", ", ".join(sorted(lacking)))
    document = wanted - lacking
    sentence = document.difference(_OF_DOCUMENTS_ONLY)
    if not (document if settings.architecture == "not-stacked" else sentence):
        raise SettingsError(
            f"Of stacked.features = {sorted(wanted)}, none is left for the {settings.architecture} "
            "architecture on these essays. Add words or characters, or annotate with --annotator spacy."
        )

    def order(name: str) -> int:
        asked = settings.character_order if name == "characters" else settings.token_order
        return min(asked, FAMILIES[name].max_order or asked)

    def feature_set(names: set[str]) -> FeatureSet:
        return FeatureSet(
            {name: order(name) for name in FAMILIES if name in names}, sorted(names - set(FAMILIES))
        )

    return Design(settings.architecture, feature_set(sentence), feature_set(document))


class StackedSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        families = (FAMILIES[name] for name in settings.stacked.features if name in FAMILIES)
        return frozenset[Layer]({"tokens"}).union(*(family.layers for family in families))

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        return ("prompt",) if "prompt" in settings.stacked.features else ()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        results = []
        for split in splits:
            probabilities = self._out_of_fold([split, *self._sentence_folds(split.train)])
            inner = calibration_splits(self.corpus, split.train, self.settings.seed) if calibrated else []
            scores, *of_inner = self._essay_scores([split, *inner], probabilities)
            results.append(HeldOut(scores, _joined(inner, of_inner) if inner else None))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows, design = np.arange(len(self.corpus.targets)), self._design
        probabilities = self._out_of_fold(self._sentence_folds(rows))
        inner = calibration_splits(self.corpus, rows, self.settings.seed)
        inner_scores = _joined(inner, self._essay_scores(inner, probabilities))
        with progress("Fitting on all essays"):
            sentence = self._fit_sentences(rows) if design.classifies_sentences else None
            document = None
            if design.classifies_documents:
                document = self._fit_documents(self._essays.documents(design.document, probabilities), rows)
        return StackedClassifier(design, sentence, document).save(folder), inner_scores

    def sentence_predictions(self, splits: Sequence[Split]) -> list[tuple[Rows, Rows]]:
        """For each split, the true and the predicted label of each sentence of its test essays."""
        truth = (self._by_sentence(self.corpus.targets, split.test) for split in splits)
        predicted = (each.argmax(axis=1) for each in self._held_out_sentences(splits))
        return list(zip(truth, predicted, strict=True))

    @cached_property
    def _design(self) -> Design:
        return design_for(self.settings.stacked, self.corpus.layers)

    @cached_property
    def _essays(self) -> Extracted:
        """Every essay by number. Each family is a stage, which all configurations that have it share."""
        orders = self._design.document.orders
        occurrences = self.corpus.words * sum(
            order * (_CHARACTERS_IN_A_WORD if name == "characters" else 1) for name, order in orders.items()
        )
        require_memory(
            occurrences * (_BYTES_OF_COUNTS + _BYTES_OF_A_FIT * min(cpu_count(), _SENTENCE_FOLDS + 1)),
            "Training the stacked system on these essays",
            "Lower stacked.character_order, or run one fit at a time with LOKY_MAX_CPU_COUNT=1.",
        )
        keys = {name: [self.corpus.fingerprint, name, orders.get(name)] for name in (_MEASURES, *orders)}
        stages = self.cache.stages("Extracting sentence features", keys, self._extract)
        stored = {name: load_arrays(stage.folder / _FILE_NAME) for name, stage in stages.items()}
        counts = {name: NgramCounts.from_arrays(stored[name]) for name in orders}
        return Extracted(Measures(**stored[_MEASURES]), counts)

    def _extract(self, folders: Mapping[str, Location]) -> None:
        orders = {name: order for name, order in self._design.document.orders.items() if name in folders}
        count, blocks, counted = partial(_count, orders), self.corpus.blocks(), list[dict[str, Arrays]]()
        for start in range(0, len(blocks), _BLOCKS_IN_A_JOB):
            counted += self.runner.map_batches(count, blocks[start : start + _BLOCKS_IN_A_JOB])
        if _MEASURES in folders:
            measures = Measures.stacked([Measures(**block[_MEASURES]) for block in counted])
            save_arrays(folders[_MEASURES] / _FILE_NAME, vars(measures))
        for name in orders:
            # What is rarer than this in the whole corpus is so in every part of it.
            parts = [NgramCounts.from_arrays(block.pop(name)) for block in counted]
            save_arrays(
                folders[name] / _FILE_NAME, NgramCounts.stacked(parts, _MIN_SENTENCE_COUNT).to_arrays()
            )

    def _sentence_folds(self, rows: Rows) -> list[Split]:
        return grouped_splits(
            rows, self.corpus.targets, self.corpus.groups, _SENTENCE_FOLDS, self.settings.seed
        )

    def _out_of_fold(self, splits: Sequence[Split]) -> Probabilities | None:
        """A row for each sentence of the corpus, from the split that tests its essay. Else it is NaN."""
        if not self._design.classifies_sentences:
            return None
        measures = self._essays.measures
        gathered = np.full((len(measures.tokens), len(self.corpus.labels)), np.nan)
        for split, probabilities in zip(splits, self._held_out_sentences(splits), strict=True):
            gathered[measures.sentences_of(split.test)] = probabilities
        return gathered

    def _held_out_sentences(self, splits: Sequence[Split]) -> list[Probabilities]:
        """Of each split's test essays. Each fit is a stage, which architectures share."""
        essays, features, corpus, settings = self._essays, self._design.sentence, self.corpus, self.settings

        def held_out(number: int) -> Probabilities:
            model = self._fit_sentences(splits[number].train)
            return model.probabilities(
                essays.sentences(features), essays.measures.sentences_of(splits[number].test)
            )

        def build(folders: Mapping[int, Location]) -> None:
            for folder, probabilities in zip(folders.values(), _in_threads(held_out, folders), strict=True):
                save_arrays(folder / _FILE_NAME, {"probabilities": probabilities})

        solver = [settings.stacked.sentence_cost, settings.stacked.sentence_passes, settings.seed]
        shared = [corpus.fingerprint, corpus.targets, corpus.labels, corpus.weights, vars(features), solver]
        keys = {number: [shared, split.train, split.test] for number, split in enumerate(splits)}
        stages = self.cache.stages("Classifying sentences", keys, build)
        return [load_arrays(stages[number].folder / _FILE_NAME)["probabilities"] for number in keys]

    def _essay_scores(self, splits: Sequence[Split], probabilities: Probabilities | None) -> list[Scores]:
        """Of each split's test essays."""
        design, essays = self._design, self._essays
        if not design.classifies_documents:
            assert probabilities is not None
            pooled = pooled_sentences(design.architecture, probabilities, essays.measures)
            return [pooled[split.test] for split in splits]
        with progress("Classifying documents"):
            texts = essays.documents(design.document, probabilities)
            return _in_threads(
                lambda split: self._fit_documents(texts, split.train).scores(texts, split.test), splits
            )

    def _fit_sentences(self, rows: Rows) -> LevelModel:
        settings, targets = self.settings.stacked, self._by_sentence(self.corpus.targets, rows)
        costs = settings.sentence_cost * _balancing(targets) * self._by_sentence(self._weights, rows)
        learn = partial(self._solver(targets, costs), loss="logistic", passes=settings.sentence_passes)
        texts, sentences = (
            self._essays.sentences(self._design.sentence),
            self._essays.measures.sentences_of(rows),
        )
        return LevelModel.fit(texts, sentences, _MIN_SENTENCE_COUNT, learn)

    def _fit_documents(self, texts: Texts, rows: Rows) -> LevelModel:
        targets = self.corpus.targets[rows]
        costs = self.settings.stacked.document_cost * _balancing(targets) * self._weights[rows]
        learn = partial(self._solver(targets, costs), loss="squared-hinge")
        return LevelModel.fit(texts, rows, _MIN_DOCUMENT_COUNT, learn)

    def _solver(self, targets: Rows, costs: NDArray[np.float64]) -> Callable[..., Any]:
        labels = len(self.corpus.labels)
        return partial(fit_linear, targets=targets, labels=labels, costs=costs, seed=self.settings.seed)

    def _by_sentence(self, by_essay: NDArray[Any], rows: Rows) -> NDArray[Any]:
        return by_essay[rows].repeat(self._essays.measures.sentences[rows])

    @property
    def _weights(self) -> NDArray[np.float64]:
        return np.ones(len(self.corpus.targets)) if self.corpus.weights is None else self.corpus.weights


def _count(orders: Mapping[str, int], block: pa.RecordBatch) -> dict[str, Arrays]:
    """A block's counts and measures, in the compact form in which they travel."""
    extracted = Extracted.of(block, orders)
    counts = {name: each.to_arrays() for name, each in extracted.counts.items()}
    return {**counts, _MEASURES: vars(extracted.measures)}


def _balancing(targets: Rows) -> NDArray[np.float64]:
    """For each text, the weight that gives every label the same total."""
    sizes = np.bincount(targets)
    return len(targets) / (np.count_nonzero(sizes) * sizes[targets])


def _joined(splits: Sequence[Split], scores: Sequence[Scores]) -> InnerScores:
    return InnerScores(np.concatenate([split.test for split in splits]), np.vstack(scores))


def _in_threads(fit: Callable[[Any], Result], tasks: Iterable[Any]) -> list[Result]:
    return list(Parallel(n_jobs=-1, prefer="threads")(map(delayed(fit), tasks)))


SYSTEM = StackedSystem
