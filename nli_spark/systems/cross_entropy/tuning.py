"""Training the SVM on the driver, with its cost chosen inside the training essays."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from nli_spark.settings.systems import Kernel, Multiclass
from nli_spark.systems.cross_entropy.classifier import (
    POLYNOMIAL_DEGREE,
    POLYNOMIAL_OFFSET,
    REST,
    Svm,
    standardise,
)
from nli_spark.systems.interface import Rows, Scores, grouped_splits

COSTS: dict[Kernel, tuple[float, ...]] = {
    "linear": (0.01, 0.1, 1.0),
    "poly": (0.1, 1.0, 10.0),
    "rbf": (0.3, 3.0, 30.0),
}
_INNER_FOLDS = 4
# A few dozen weights are settled by this many essays, so a cost is tried on no more.
_MOST_TUNING_ESSAYS = 3000


def essay_weights(targets: Rows) -> NDArray[np.float64]:
    """Halfway to equal classes. Unweighted, a rare L1 is seldom predicted; fully balanced, far too often."""
    weights = np.bincount(targets)[targets] ** -0.5
    return weights / weights.mean()


@dataclass(frozen=True)
class Tuned:
    svm: Svm
    cost: float
    inner_scores: Scores  # of each training essay, at that cost, from an SVM that did not see its group


@dataclass(frozen=True)
class SvmTrainer:
    labels: int
    kernel: Kernel
    multiclass: Multiclass
    seed: int

    def tune(
        self,
        features: NDArray[np.float64],
        targets: Rows,
        groups: Rows,
        weights: NDArray[np.float64] | None = None,
    ) -> Tuned:
        """Train at the cost with the best macro-F1 on inner folds. A tie goes to the lowest."""
        costs, weights = COSTS[self.kernel], np.ones(len(targets)) if weights is None else weights
        splits = grouped_splits(np.arange(len(targets)), targets, groups, _INNER_FOLDS, self.seed)
        trials = list(product(range(len(costs)), [split for split in splits if len(split.train)]))
        samples = [self._sample(split.train, targets) for _, split in trials]
        svms = Parallel(n_jobs=-1, prefer="threads")(
            delayed(self.train)(features[rows], targets[rows], costs[number], weights[rows])
            for (number, _), rows in zip(trials, samples, strict=True)
        )
        inner = np.zeros((len(costs), len(targets), self.labels))
        for (number, split), svm in zip(trials, svms, strict=True):
            inner[number, split.test] = svm.scores(features[split.test])
        macro_f1 = [
            f1_score(targets, own.argmax(axis=1), average="macro", sample_weight=weights) for own in inner
        ]
        best = int(np.argmax(macro_f1))
        return Tuned(self.train(features, targets, costs[best], weights), costs[best], inner[best])

    def train(
        self, features: NDArray[np.float64], targets: Rows, cost: float, weights: NDArray[np.float64]
    ) -> Svm:
        # A feature that no essay has would make the scaler's mean NaN.
        scaler = StandardScaler().fit(np.where(np.isnan(features).all(axis=0), 0, features))
        scaled = standardise(features, scaler.mean_, scaler.scale_)
        present = np.unique(targets)
        if self.multiclass == "one-vs-all" and len(present) > 1:
            sides = [(label, REST) for label in present]
        else:
            sides = list(combinations(present, 2))
        linear = self.kernel == "linear"
        learned = np.zeros((scaled.shape[1] if linear else len(scaled), len(sides)))
        intercepts = np.zeros(len(sides))
        for number, (positive, negative) in enumerate(sides):
            rows = np.flatnonzero((targets == positive) | (targets == negative) | (negative == REST))
            own = targets[rows]
            machine = self._machine(cost).fit(
                scaled[rows], own == positive, essay_weights(own) * weights[rows]
            )
            intercepts[number] = machine.intercept_[0]
            if linear:
                learned[:, number] = machine.coef_[0]
            else:
                learned[rows[machine.support_], number] = machine.dual_coef_[0]
        used = learned.any(axis=1)
        return Svm(
            kernel=self.kernel,
            trained=np.isin(np.arange(self.labels), present),
            mean=scaler.mean_,
            deviation=scaler.scale_,
            sides=np.array(sides, dtype=np.int64).reshape(-1, 2),
            support=scaled[:0] if linear else scaled[used],
            weights=learned if linear else learned[used],
            intercepts=intercepts,
        )

    def _machine(self, cost: float) -> LinearSVC | SVC:
        if self.kernel == "linear":
            return LinearSVC(C=cost, dual=False)
        return SVC(
            C=cost, kernel=self.kernel, gamma="auto", degree=POLYNOMIAL_DEGREE, coef0=POLYNOMIAL_OFFSET
        )

    def _sample(self, rows: Rows, targets: Rows) -> Rows:
        """At most an equal share of `_MOST_TUNING_ESSAYS` from each L1, where there are more in all."""
        if len(rows) <= _MOST_TUNING_ESSAYS:
            return rows
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        share = _MOST_TUNING_ESSAYS // self.labels + 1
        return np.concatenate([shuffled[targets[shuffled] == label][:share] for label in range(self.labels)])
