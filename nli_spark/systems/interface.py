"""What a system is given and must be able to do, and the folds that keep writers apart."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.corpus.schema import Layer
from nli_spark.features.streams import Family, ModelFiles
from nli_spark.lm.symbols import TokenScores
from nli_spark.settings import Settings, SystemName
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus
    from nli_spark.features.terms import Contributions, Question

Rows = NDArray[np.int64]
Scores = NDArray[np.float64]  # a row for each essay, a column for each label; the highest wins
KenlmScores = Mapping[Family, TokenScores]

SYSTEMS: tuple[SystemName, ...] = get_args(SystemName)


@dataclass(frozen=True)
class Split:
    name: str
    train: Rows  # ascending
    test: Rows


@dataclass(frozen=True)
class InnerScores:
    """Training essays, all or a sample, each scored by a fit that did not see its group. For calibration."""

    rows: Rows
    scores: Scores


@dataclass(frozen=True)
class HeldOut:
    """One split's result. Nothing of a test essay but its own text has reached its scores."""

    scores: Scores  # in the order of `split.test`
    inner: InnerScores | None


@dataclass
class System(ABC):
    """A way to train. A label that a split's training essays lack scores -inf there."""

    settings: Settings
    cache: StageCache
    runner: Runner
    corpus: Corpus

    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        """The layers that it would use, or none for raw text. Settings that cannot work are refused here."""
        return frozenset()

    @staticmethod
    def usable_layers(settings: Settings, corpus: Corpus) -> frozenset[Layer]:
        """Those of the corpus's layers that it can use."""
        return corpus.layers

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        """Which of prompt and proficiency it takes as features."""
        return ()

    @property
    def is_large(self) -> bool:
        """Whether the corpus's n-grams are too many for one process, and so are to stay in shards."""
        return self.corpus.words > self.settings.ensemble.large_words

    @property
    def final_split(self) -> Split:
        """It trains on every essay, and tests none."""
        rows = np.arange(len(self.corpus.targets))
        return Split("all", rows, rows[:0])

    def for_every_l1(self, scores: Scores, split: Split) -> Scores:
        """Scores for the L1s that the split trains on, with a column of -inf for each of the others."""
        padded = np.full((len(scores), len(self.corpus.labels)), -np.inf)
        padded[:, np.unique(self.corpus.targets[split.train])] = scores
        return padded

    @abstractmethod
    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        """Train on each split's training essays, and score its test essays.

        Unless they are to be `calibrated`, it may save itself the inner scores.
        """

    @abstractmethod
    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        """Train on every essay and write plain data files into `folder`. Return the JSON `load` needs."""


class Classifier(ABC):
    """A trained system. It depends on its folder and its description alone, not on the settings.

    It holds plain data, so that it can be pickled for Spark's workers.
    """

    @classmethod
    @abstractmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        """Open what `System.fit` wrote."""

    @property
    def kenlm_files(self) -> ModelFiles:
        """The models whose scores it needs to be handed."""
        return {}

    @property
    def why_unexplained(self) -> str | None:
        """What it is, if its scores are no sum over an essay's words."""
        return None

    @abstractmethod
    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        """For some annotated essays."""

    def explain(self, question: Question) -> Contributions:
        """Take one essay's scores apart. It is called only where `why_unexplained` is None."""
        raise NotImplementedError


def system_class(name: SystemName) -> type[System]:
    return _module(name, "system").SYSTEM


def classifier_class(name: SystemName) -> type[Classifier]:
    return _module(name, "classifier").CLASSIFIER


def _module(name: SystemName, part: str) -> Any:
    """A system's package has its name, and is imported only when it is asked for."""
    return importlib.import_module(f"nli_spark.systems.{name.replace('-', '_')}.{part}")


def grouped_splits(rows: Rows, targets: Rows, groups: Rows, folds: int, seed: int) -> list[Split]:
    """Split `rows` into at most `folds` folds. `targets` and `groups` cover the whole corpus.

    Each group, largest first, joins the fold that has the least of its L1. So an L1 with two groups or more
    is in every training set, which scikit-learn's StratifiedGroupKFold does not promise.
    """
    _, first_rows, group_of_row, sizes = np.unique(
        groups[rows], return_index=True, return_inverse=True, return_counts=True
    )
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    load = np.zeros((folds, targets.max() + 1), dtype=np.int64)
    fold_of_group = np.empty(len(sizes), dtype=np.int64)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        target = targets[rows[first_rows[group]]]
        fold = np.lexsort((load.sum(axis=1), load[:, target]))[0]
        fold_of_group[group] = fold
        load[fold, target] += sizes[group]
    fold_of_row = fold_of_group[group_of_row]
    return [
        Split(str(fold), rows[fold_of_row != fold], rows[fold_of_row == fold])
        for fold in np.unique(fold_of_row)
    ]
