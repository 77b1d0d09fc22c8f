"""From a corpus's counts and language-model columns to a model of any of its essays. No Spark is needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nli_spark.features.cross_entropy import Table
from nli_spark.features.layout import LayoutNgrams
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.spectrum import SpectrumWeighting, count_users
from nli_spark.systems.ensemble.combiner import Combiner, CombinerTrainer
from nli_spark.systems.ensemble.model import EnsembleModel, NgramMember
from nli_spark.systems.ensemble.ridge import fit_exactly, fit_iteratively
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split
from nli_spark.systems.linear.model import LinearModel

NGRAMS = (
    LayoutNgrams("characters", 5, lowercase=False, layout=True),
    LayoutNgrams("words", 2, lowercase=True),
)
_REPEATS_COUNT = (True, False)  # for each of NGRAMS
_NGRAM_PRIOR = 0.6
_LANGUAGE_PRIOR = 0.1
_SAMPLE_EVERY = 5


@dataclass(frozen=True)
class Trained:
    """Its columns are the labels that the training essays have."""

    model: EnsembleModel
    inner: InnerScores
    member_weights: list[float]  # those of NGRAMS, then of the families


@dataclass(frozen=True)
class EnsembleTrainer:
    counts: Sequence[NgramCounts]  # of NGRAMS
    targets: Rows
    groups: Rows
    labels: int
    families: int
    kernel_essays: int
    seed: int

    def fit(self, rows: Rows, language: Table) -> Trained:
        """`language` has the `language_columns` of `rows`, each from models without its group."""
        _, targets, sizes = np.unique(self.targets[rows], return_inverse=True, return_counts=True)
        _, groups = np.unique(self.groups[rows], return_inverse=True)
        sample = None if len(rows) <= self.kernel_essays else _sample(targets, groups, self.seed)
        wanted = np.eye(len(sizes))[targets] - 1 / len(sizes)
        fits = [
            _fit_ridge(counts.take(rows), repeats, wanted, groups, sample)
            for counts, repeats in zip(self.counts, _REPEATS_COUNT, strict=True)
        ]
        weightings, ridges, left_out = zip(*fits, strict=True)

        scored = np.arange(len(rows)) if sample is None else sample
        columns = np.hstack([*left_out, language[scored]])
        # Without an L1's only writer, no member knows that L1, and their scores say nothing of their worth.
        telling = pd.Series(groups).groupby(targets).transform("nunique").to_numpy()[scored] > 1
        scored, columns = scored[telling], columns[telling]
        trainer = CombinerTrainer([_NGRAM_PRIOR] * len(NGRAMS) + [_LANGUAGE_PRIOR] * self.families, sizes)
        combiner = trainer.fit(columns, targets[scored])
        inner = trainer.out_of_fold(columns, targets[scored], groups[scored], self.seed)

        model = _collapsed(weightings, ridges, combiner)
        return Trained(model, InnerScores(rows[scored], inner), combiner.member_weights.tolist())

    def held_out(self, task: tuple[Split, Table]) -> HeldOut:
        """The table has the `language_columns` of the split's training essays, then of its test essays."""
        split, language = task
        training, test = np.split(language, [len(split.train)])
        trained = self.fit(split.train, training)
        scores = trained.model.scores([counts.take(split.test) for counts in self.counts], test)

        def for_every_label(known: Scores) -> Scores:
            padded = np.full((len(known), self.labels), -np.inf)
            padded[:, np.unique(self.targets[split.train])] = known
            return padded

        inner = InnerScores(trained.inner.rows, for_every_label(trained.inner.scores))
        return HeldOut(for_every_label(scores), inner)


def _fit_ridge(
    counts: NgramCounts, repeats: bool, wanted: Scores, groups: Rows, sample: Rows | None
) -> tuple[SpectrumWeighting, LinearModel, Scores]:
    users = count_users(counts, groups)
    weighting = SpectrumWeighting.of(counts.keys, users, groups.max() + 1, repeats)
    features, shared = weighting.transform(counts), users[users > 0] > 1
    if sample is None:
        return weighting, *fit_exactly(features, shared, wanted, groups)
    return weighting, *fit_iteratively(features, shared, wanted, sample)


def _collapsed(
    weightings: Sequence[SpectrumWeighting], ridges: Sequence[LinearModel], combiner: Combiner
) -> EnsembleModel:
    """Both steps are linear, so the combiner can be multiplied into the weights of the n-grams."""
    bounds = len(combiner.intercepts) * np.arange(1, len(ridges) + 1)
    *mixes, language_weights = np.split(combiner.weights, bounds)
    weights = [ridge.weights @ mix.astype(np.float32) for ridge, mix in zip(ridges, mixes, strict=True)]
    language_centre = combiner.centre[bounds[-1] :]
    intercepts = combiner.scores(np.concatenate([*(ridge.intercepts for ridge in ridges), language_centre]))
    members = tuple(map(NgramMember, NGRAMS, weightings, weights))
    return EnsembleModel(members, language_centre, language_weights, intercepts)


def _sample(targets: Rows, groups: Rows, seed: int) -> Rows:
    """The essays of every few writers of each L1, so that the rarest has one too."""
    _, first_rows = np.unique(groups, return_index=True)
    writers = pd.Series(targets[first_rows]).sample(frac=1, random_state=seed)
    chosen = writers.index[writers.groupby(writers).cumcount() % _SAMPLE_EVERY == 0]
    return np.flatnonzero(np.isin(groups, chosen))
