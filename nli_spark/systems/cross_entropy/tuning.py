"""Training the SVM on the driver, with its cost chosen inside the training essays."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from nli_spark.features.terms import Floats
from nli_spark.settings.systems import Kernel, Multiclass
from nli_spark.systems.cross_entropy.classifier import POLYNOMIAL, REST, Svm, standardise
from nli_spark.systems.interface import Rows, Scores, Split, grouped_splits

COSTS: dict[Kernel, tuple[float, ...]] = {
    "linear": (0.01, 0.1, 1.0),
    "poly": (0.1, 1.0, 10.0),
    "rbf": (0.3, 3.0, 30.0),
}
_INNER_FOLDS = 4
# A few dozen weights are settled by this many essays, so a cost is tried on no more.
_MOST_TUNING_ESSAYS = 3000


def essay_weights(targets: Rows) -> Floats:
    """Halfway to equal classes. Unweighted, a rare L1 is seldom predicted; fully balanced, far too often."""
    weights = np.bincount(targets)[targets] ** -0.5
    return weights / weights.mean()


@dataclass(frozen=True)
class SvmTrainer:
    labels: int
    kernel: Kernel
    multiclass: Multiclass
    seed: int

    def best_cost(
        self, features: Floats, targets: Rows, weights: Floats, groups: Rows
    ) -> tuple[float, Scores]:
        """The lowest cost with the best macro-F1 on inner folds, and each essay's held-out scores at it."""
        costs = COSTS[self.kernel]
        scores = np.zeros((len(costs), len(targets), self.labels))

        def try_costs(split: Split) -> None:
            rows = self._sample(split.train, targets)
            for number, cost in enumerate(costs):
                svm = self.train(features[rows], targets[rows], weights[rows], cost)
                scores[number, split.test] = svm.scores(features[split.test])

        splits = grouped_splits(np.arange(len(targets)), targets, groups, _INNER_FOLDS, self.seed)
        trials = (delayed(try_costs)(split) for split in splits if len(split.train))
        Parallel(n_jobs=-1, require="sharedmem")(trials)
        answers = scores.argmax(axis=2)
        best = np.argmax([f1_score(targets, own, average="macro", sample_weight=weights) for own in answers])
        return costs[best], scores[best]

    def train(self, features: Floats, targets: Rows, weights: Floats, cost: float) -> Svm:
        # A feature that no essay has would make the scaler's mean NaN.
        scaler = StandardScaler().fit(np.where(np.isnan(features).all(axis=0), 0, features))
        scaled = standardise(features, scaler.mean_, scaler.scale_)
        present = np.unique(targets)
        sides = list(combinations(present, 2))
        if sides and self.multiclass == "one-vs-all":
            sides = [(label, REST) for label in present]
        linear = self.kernel == "linear"
        with_kernel = SVC(C=cost, kernel=self.kernel, gamma="auto", **POLYNOMIAL)
        machine = LinearSVC(C=cost, dual=False) if linear else with_kernel
        learned = np.zeros((scaled.shape[1] if linear else len(scaled), len(sides)))
        intercepts = np.zeros(len(sides))
        for number, (positive, negative) in enumerate(sides):
            rows = np.flatnonzero((targets == positive) | (targets == negative) | (negative == REST))
            balanced = essay_weights(targets[rows]) * weights[rows]
            machine.fit(scaled[rows], targets[rows] == positive, balanced)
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

    def _sample(self, rows: Rows, targets: Rows) -> Rows:
        """At most an equal share of `_MOST_TUNING_ESSAYS` from each L1, where there are more in all."""
        if len(rows) <= _MOST_TUNING_ESSAYS:
            return rows
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        share = _MOST_TUNING_ESSAYS // self.labels + 1
        return np.concatenate([shuffled[targets[shuffled] == label][:share] for label in range(self.labels)])
