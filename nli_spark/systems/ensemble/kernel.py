"""Kernel ridge regression on counted features, as the members that use it learn and store it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nli_spark.features.cross_entropy import Table
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.tfidf import Damping, Tfidf
from nli_spark.storage.arrays import Arrays, nested, part
from nli_spark.systems.ensemble.member import Fold
from nli_spark.systems.ensemble.ridge import fit_exactly, fit_iteratively
from nli_spark.systems.interface import Scores
from nli_spark.systems.linear.model import LinearModel


@dataclass(frozen=True)
class Kernel:
    """The dot product of two texts' TF-IDF rows is their normalised spectrum kernel. Idf counts writers."""

    tfidf: Tfidf
    linear: LinearModel

    @classmethod
    def fit(cls, counts: NgramCounts, damping: Damping, fold: Fold) -> tuple[Self, Scores]:
        """From the counts of the fold's training essays. The scores are those of `Fit.left_out`."""
        users, labels = counts.users(fold.writers), fold.targets.max() + 1
        writers = fold.writers.max() + 1
        tfidf = Tfidf.fit(counts.keys, users, writers, min_users=1).for_kernel(writers, damping)
        features, shared = tfidf.transform(counts), users[users > 0] > 1
        wanted = np.eye(labels)[fold.targets] - 1 / labels
        if fold.sample is None:
            linear, left_out = fit_exactly(features, shared, wanted, fold.writers, fold.inner_splits)
        else:
            linear, left_out = fit_iteratively(features, shared, wanted, fold.inner_splits)
        return cls(tfidf, linear), left_out

    def scores(self, counts: NgramCounts) -> Scores:
        return self.linear.scores(self.tfidf.transform(counts))

    def combined(self, centre: Table, weights: Table) -> Self:
        """Both steps are linear, so the combiner can be multiplied into the weights of the features."""
        by_feature = self.linear.weights @ weights.astype(np.float32)
        return type(self)(self.tfidf, LinearModel(by_feature, (self.linear.intercepts - centre) @ weights))

    def to_arrays(self) -> Arrays:
        return nested({"tfidf": self.tfidf.to_arrays(), "linear": vars(self.linear)})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Tfidf.from_arrays(part(arrays, "tfidf")), LinearModel(**part(arrays, "linear")))
