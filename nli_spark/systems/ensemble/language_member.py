"""A member that asks a language model of each L1 how well it foresees a text's symbols."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.background_entropies import background_entropies
from nli_spark.features.cross_entropy import Table, distance_terms, entropies, normalised
from nli_spark.features.l1_models import keep_models
from nli_spark.features.leave_one_out import Design, ModelKind, leave_one_out, side_by_side
from nli_spark.features.shares import share_terms, shares
from nli_spark.features.stored_models import open_models
from nli_spark.features.streams import Family, stream
from nli_spark.features.terms import Contributions, Question
from nli_spark.lm.joint import JointModel
from nli_spark.lm.token_scores import TokenScores
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.member import Fit, Fold, Member
from nli_spark.systems.interface import KenlmScores, Scores


@dataclass(frozen=True)
class LanguageMember(Member[Table]):
    """Its columns are each L1's share, which says whose essays a text is most like.

    With a background there is one more, D(t, Mi) averaged over the L1s, which says how far the text is from
    all of them towards general text.
    """

    kind = "language models"
    prior = 0.1

    family: Family
    background: Location | None
    combiner: tuple[Table, Table] | None = None  # the columns' centre, and their weights
    l1_models: JointModel | None = None

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def kenlm_files(self) -> Mapping[Family, Sequence[Location]]:
        return {self.family: [self.background]} if self.background else {}

    def prepare(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folds: Sequence[Fold]
    ) -> list[Table]:
        """For each fold, the columns of its training essays and then of its test essays."""
        splits = [(fold.train, fold.test) for fold in folds]
        design = Design(corpus.targets, corpus.groups, splits, pooled=False)
        kind = ModelKind(self.family, settings.cross_entropy.smoothing)
        if self.background is None:
            return leave_one_out(runner, corpus.annotated, design, [kind], _shares)[kind]
        tables = leave_one_out(runner, corpus.annotated, design, [kind], _shares_and_entropies)[kind]
        general = background_entropies(cache, runner, corpus, {self.family: self.background})[self.family]
        halves = [np.hsplit(table, 2) for table in tables]
        return [
            _with_distance(share_table, l1_entropies, general[np.concatenate(split)])
            for (share_table, l1_entropies), split in zip(halves, splits, strict=True)
        ]

    def fit(self, prepared: Table, fold: Fold) -> Fit:
        training, test = np.split(prepared, [len(fold.train)])
        return Fit(self, training if fold.sample is None else training[fold.sample], test)

    def combined(self, centre: Table, weights: Table) -> Self:
        return replace(self, combiner=(centre, weights))

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        assert self.l1_models and self.combiner
        own = self.l1_models.score(stream(block, self.family))
        columns = shares(own)
        if self.background:
            columns = _with_distance(columns, entropies([own]), entropies([kenlm_scores[self.family]]))
        centre, weights = self.combiner
        return (columns - centre) @ weights

    def explain(self, question: Question, found: Contributions) -> None:
        assert self.l1_models and self.combiner
        own = self.l1_models.score(stream(question.essay, self.family))
        terms = share_terms(own)
        if self.background:
            distances = distance_terms(side_by_side([own, question.kenlm_scores[self.family]]))
            terms = np.vstack([terms, distances.mean(axis=0)])
        centre, weights = self.combiner[0], question.contrast(self.combiner[1])
        found.add_symbols(question, self.family, weights @ terms, float(weights @ centre))

    def save(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
    ) -> dict[str, Any]:
        assert self.combiner
        background = {self.family: self.background} if self.background else None
        description = keep_models(
            settings, cache, runner, corpus, [self.family], background, folder, pooled=False
        )
        files = open_models(settings, folder, description)[self.family][: len(corpus.labels)]
        joint = JointModel.of([file.read_bytes() for file in files])
        combiner = dict(zip(("centre", "weights"), self.combiner, strict=True))
        save_arrays(self.file_in(folder), nested({"joint": joint.to_arrays(), "combiner": combiner}))
        return {**description, "has_background": self.background is not None}

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        [(family, files)] = open_models(settings, folder, description).items()
        member = cls(family, files[-1] if description["has_background"] else None)
        arrays = load_arrays(member.file_in(folder))
        combiner = arrays["combiner.centre"], arrays["combiner.weights"]
        return replace(member, combiner=combiner, l1_models=JointModel.from_arrays(part(arrays, "joint")))


def _shares(models: Iterator[TokenScores]) -> Table:
    return shares(side_by_side(models))


def _shares_and_entropies(models: Iterator[TokenScores]) -> Table:
    scores = side_by_side(models)
    return np.hstack([shares(scores), entropies([scores])])


def _with_distance(share_table: Table, l1_entropies: Table, background_entropy: Table) -> Table:
    distances = normalised(np.hstack([l1_entropies, background_entropy]))
    return np.column_stack([share_table, np.nan_to_num(distances).mean(axis=1)])
