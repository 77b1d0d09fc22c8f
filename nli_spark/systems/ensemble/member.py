"""What the ensemble asks of each of its members."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.cross_entropy import Table
from nli_spark.features.streams import Family
from nli_spark.features.terms import Contributions, Question
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import KenlmScores, Rows, Scores, Split

Prepared = TypeVar("Prepared")


@dataclass(frozen=True)
class Fold:
    """Some of a corpus's essays to learn from, and some to score."""

    train: Rows
    test: Rows
    # The rest is by position in `train`.
    targets: Rows  # numbered among the labels that occur
    writers: Rows  # numbered from 0
    sample: Rows | None  # in a large corpus, those essays that the combiner learns from; else all are
    # Each one's test essays are scored by a fit on its training essays, less their writer. They cover the
    # sample, if there is one. Otherwise an essay that none tests is scored without its writer alone.
    inner_splits: Sequence[Split] = ()


@dataclass(frozen=True)
class Fit:
    """A member's columns: one for each of the fold's labels, and then any further ones."""

    member: "Member"  # with what it has learned
    left_out: Table  # of the fold's sample, each essay from a fit that did not see its writer
    test: Table


class Member(ABC, Generic[Prepared]):
    """One view of an essay. It is made with its settings alone; `fit` and `load` give one that can score."""

    kind: ClassVar[str]  # names its class in a model's manifest
    prior: ClassVar[float]  # its weight in the combiner before any essay is seen

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique in an ensemble, and fit for a file's name once a colon is replaced."""

    @property
    def kenlm_files(self) -> Mapping[Family, Sequence[Location]]:
        """The models whose scores it needs to be handed."""
        return {}

    @abstractmethod
    def prepare(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folds: Sequence[Fold]
    ) -> Sequence[Prepared]:
        """Do the work that grows with the corpus, and give what `fit` needs for each fold."""

    @abstractmethod
    def fit(self, prepared: Prepared, fold: Fold) -> Fit:
        """Learn from the fold's training essays. It may run in another process."""

    @abstractmethod
    def combined(self, centre: Table, weights: Table) -> Self:
        """The member whose scores are (columns - centre) @ weights: its part of the ensemble's."""

    @abstractmethod
    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        """For some annotated essays."""

    @abstractmethod
    def explain(self, question: Question, found: Contributions) -> None:
        """Add its terms to `found`."""

    @abstractmethod
    def save(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
    ) -> dict[str, Any]:
        """Write its files, once it is fitted on the whole corpus. Return the JSON that `load` needs."""

    @classmethod
    @abstractmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        """Open what `save` wrote."""

    def file_in(self, folder: Location) -> Location:
        return folder / f"{self.name.replace(':', '_')}.npz"
