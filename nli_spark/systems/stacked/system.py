"""Training a stack: the paper's Figure 1. Features are counted by the runner, and fitted on the driver."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed
from scipy import sparse

from nli_spark.corpus.schema import Layer
from nli_spark.corpus.trainable import require_memory
from nli_spark.errors import SettingsError
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.sentences import FAMILIES, Essays, FeatureSet, Sentences, Texts, measures_of
from nli_spark.features.sparse.weighting import DenseScale, NgramScale
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.settings.systems import StackedSettings
from nli_spark.storage.arrays import Arrays, cached_arrays
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.location import Location
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System, grouped_splits
from nli_spark.systems.linear import calibration_splits
from nli_spark.systems.member import tested_rows
from nli_spark.systems.stacked.classifier import (
    BY_DOCUMENTS,
    BY_SENTENCES,
    LevelModel,
    StackedClassifier,
    pooled_sentences,
)
from nli_spark.systems.stacked.solver import fit_linear

# The paper's folds, and its thresholds for an n-gram's occurrences in the training essays.
_SENTENCE_FOLDS = 5
_MIN_SENTENCE_COUNT = 2
_MIN_DOCUMENT_COUNT = 3
_MEASURES = "measures"
# A block's counts take 15 MB, and those of one Spark job must fit the driver's JVM.
_BLOCKS_IN_A_JOB = 16
_CHARACTERS_IN_A_WORD = 6
# For each occurrence of an n-gram: the counts by sentence and by essay, and each running fit's two copies.
_BYTES_OF_COUNTS, _BYTES_OF_A_FIT = 12, 12


def usable_features(settings: StackedSettings, layers: frozenset[Layer]) -> FeatureSet:
    """The features that the settings ask for, as far as these layers allow."""
    wanted = set[str](settings.features)
    lacking = {name for name in wanted & FAMILIES.keys() if not layers.issuperset(FAMILIES[name].layers)}
    if lacking:
        log.info("The essays lack the annotation for these features: %s.", ", ".join(sorted(lacking)))
    orders = {}
    for name, family in FAMILIES.items():
        if name in wanted - lacking:
            asked = settings.character_order if name == "characters" else settings.token_order
            orders[name] = min(asked, family.max_order or asked)
    features = FeatureSet(orders, sorted(wanted - FAMILIES.keys()))
    of_first_classifier = features.of_sentences if settings.architecture in BY_SENTENCES else features
    if not (of_first_classifier.orders or of_first_classifier.measures):
        raise SettingsError(
            f"Of stacked.features = {sorted(wanted)}, none is left for the {settings.architecture} "
            "architecture on these essays. Add words or characters, or annotate with --annotator spacy."
        )
    return features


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
            inner_scores = InnerScores(tested_rows(inner), np.vstack(of_inner)) if inner else None
            results.append(HeldOut(scores, inner_scores))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows, architecture = self.final_split.train, self.settings.stacked.architecture
        probabilities = self._out_of_fold(self._sentence_folds(rows))
        inner = calibration_splits(self.corpus, rows, self.settings.seed)
        inner_scores = InnerScores(tested_rows(inner), np.vstack(self._essay_scores(inner, probabilities)))
        sentence = document = None
        with progress("Fitting on all essays"):
            if architecture in BY_SENTENCES:
                sentence = self._fit_sentences(rows)
            if architecture in BY_DOCUMENTS:
                document = self._fit_documents(self._essays.as_documents(self._features, probabilities), rows)
        return StackedClassifier(architecture, self._features, sentence, document).save(folder), inner_scores

    def sentence_predictions(self, splits: Sequence[Split]) -> list[tuple[Rows, Rows]]:
        """For each split, the true and the predicted label of each sentence of its test essays."""
        truth = self.corpus.targets[self._sentences.essays]
        return [
            (truth[self._sentences.rows_of(split.test)], probabilities.argmax(axis=1))
            for split, probabilities in zip(splits, self._held_out_sentences(splits), strict=True)
        ]

    @cached_property
    def _features(self) -> FeatureSet:
        return usable_features(self.settings.stacked, self.corpus.layers)

    @cached_property
    def _essays(self) -> Essays:
        """Every essay by number. Each family is a stage, which all configurations that have it share."""
        orders = self._features.orders
        occurrences = self.corpus.words * sum(
            order * (_CHARACTERS_IN_A_WORD if name == "characters" else 1) for name, order in orders.items()
        )
        require_memory(
            occurrences * (_BYTES_OF_COUNTS + _BYTES_OF_A_FIT * min(cpu_count(), _SENTENCE_FOLDS + 1)),
            "Training the stacked system on these essays",
            "Lower stacked.character_order, or run one fit at a time with LOKY_MAX_CPU_COUNT=1.",
        )
        keys = {name: [self.corpus.fingerprint, name, orders.get(name)] for name in (_MEASURES, *orders)}
        stored = cached_arrays(self.cache, "Extracting sentence features", keys, self._extract)
        return Essays({name: NgramCounts.from_arrays(stored[name]) for name in orders}, **stored[_MEASURES])

    @cached_property
    def _sentences(self) -> Texts:
        return self._essays.as_sentences(self._features)

    def _extract(self, names: Sequence[str]) -> Iterator[Arrays]:
        """The whole corpus's counts of each of these families, or its measures."""
        orders = {name: order for name, order in self._features.orders.items() if name in names}
        blocks = list(in_blocks(self.corpus.annotated.to_batches()))
        counted: list[dict[str, Arrays]] = []
        for start in range(0, len(blocks), _BLOCKS_IN_A_JOB):
            counted += self.runner.map_batches(partial(_count, orders), blocks[start:][:_BLOCKS_IN_A_JOB])
        for name in names:
            parts = (block.pop(name) for block in counted)
            if name == _MEASURES:
                by_block = list(parts)
                yield {key: np.concatenate([own[key] for own in by_block]) for key in by_block[0]}
            else:  # What is rarer than this in the whole corpus is so in every part of it.
                counts = list(map(NgramCounts.from_arrays, parts))
                yield NgramCounts.stacked(counts, _MIN_SENTENCE_COUNT).to_arrays()

    def _sentence_folds(self, rows: Rows) -> list[Split]:
        corpus = self.corpus
        return grouped_splits(rows, corpus.targets, corpus.groups, _SENTENCE_FOLDS, self.settings.seed)

    def _out_of_fold(self, splits: Sequence[Split]) -> Scores | None:
        """Sentences x labels: each one's probabilities from the split that tests its essay, or else NaN."""
        if self.settings.stacked.architecture not in BY_SENTENCES:
            return None
        gathered = np.full((len(self._sentences.essays), len(self.corpus.labels)), np.nan)
        for split, probabilities in zip(splits, self._held_out_sentences(splits), strict=True):
            gathered[self._sentences.rows_of(split.test)] = probabilities
        return gathered

    def _held_out_sentences(self, splits: Sequence[Split]) -> list[Scores]:
        """The probabilities of each split's test sentences. Each fit is a stage that architectures share."""
        corpus, settings, texts = self.corpus, self.settings, self._sentences

        def held_out(number: int) -> Arrays:
            model = self._fit_sentences(splits[number].train)
            return {"probabilities": model.probabilities(texts, texts.rows_of(splits[number].test))}

        features = vars(self._features.of_sentences)
        solver = [settings.stacked.sentence_cost, settings.stacked.sentence_passes, settings.seed]
        shared = [corpus.fingerprint, corpus.targets, corpus.labels, corpus.weights, features, solver]
        keys = {number: [shared, split.train, split.test] for number, split in enumerate(splits)}
        found = cached_arrays(self.cache, "Classifying sentences", keys, partial(_in_threads, held_out))
        return [arrays["probabilities"] for arrays in found.values()]

    def _essay_scores(self, splits: Sequence[Split], probabilities: Scores | None) -> list[Scores]:
        """Of each split's test essays."""
        if (architecture := self.settings.stacked.architecture) not in BY_DOCUMENTS:
            assert probabilities is not None
            pooled = pooled_sentences(architecture, probabilities, self._essays)
            return [pooled[split.test] for split in splits]
        texts = self._essays.as_documents(self._features, probabilities)
        with progress("Classifying documents"):
            return _in_threads(
                lambda split: self._fit_documents(texts, split.train).scores(texts, split.test), splits
            )

    def _fit_sentences(self, essays: Rows) -> LevelModel:
        cost, passes = self.settings.stacked.sentence_cost, self.settings.stacked.sentence_passes
        return self._fit(self._sentences, essays, _MIN_SENTENCE_COUNT, cost, loss="logistic", passes=passes)

    def _fit_documents(self, texts: Texts, essays: Rows) -> LevelModel:
        cost = self.settings.stacked.document_cost
        return self._fit(texts, essays, _MIN_DOCUMENT_COUNT, cost, loss="squared-hinge")

    def _fit(self, texts: Texts, essays: Rows, min_count: int, cost: float, **solver: Any) -> LevelModel:
        """On these essays' rows. An n-gram is a feature if they have it `min_count` times."""
        corpus, rows = self.corpus, texts.rows_of(essays)
        ngrams, parts = {}, {}
        for name, counts in texts.counts.items():
            ngrams[name], parts[name] = NgramScale.fit_transform(
                counts.take(rows), texts.tokens[rows], FAMILIES[name].weighting, min_count
            )
        dense = DenseScale.fit(texts.dense[rows])
        matrix = sparse.hstack([*parts.values(), dense.transform(texts.dense[rows])], format="csr")
        parts.clear()  # The weights need the room.

        targets = corpus.targets[texts.essays[rows]]
        sizes = np.bincount(targets)
        balancing = len(targets) / (np.count_nonzero(sizes) * sizes[targets])  # Every L1 weighs the same.
        costs = cost * balancing
        if corpus.weights is not None:
            costs *= corpus.weights[texts.essays[rows]]
        linear = fit_linear(matrix, targets, len(corpus.labels), costs, seed=self.settings.seed, **solver)
        return LevelModel(ngrams, dense, linear)


def _count(orders: Mapping[str, int], block: pa.RecordBatch) -> dict[str, Arrays]:
    """A block's counts and measures, in the compact form in which they travel."""
    sentences = Sentences(block)
    counts = {name: FAMILIES[name].count(sentences, order).to_arrays() for name, order in orders.items()}
    return {**counts, _MEASURES: measures_of(sentences)}


def _in_threads(fit: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
    return list(Parallel(n_jobs=-1, prefer="threads")(map(delayed(fit), tasks)))


SYSTEM = StackedSystem
