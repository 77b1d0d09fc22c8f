"""A trained multi-class SVM as plain arrays, which scores without scikit-learn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nli_spark.settings.cross_entropy import Kernel
from nli_spark.storage.arrays import Arrays

REST = -1  # the opponent in one-vs-all
POLYNOMIAL_DEGREE = 3
POLYNOMIAL_OFFSET = 1.0
_LEAD_OF_THE_WINNER = 1e-6

Table = NDArray[np.float64]


@dataclass(frozen=True)
class Svm:
    kernel: Kernel
    trained: NDArray[np.bool_]  # by label: whether it had training essays
    mean: Table
    deviation: Table
    sides: NDArray[np.int64]  # for each two-class machine, its positive label and its negative one
    support: Table  # the scaled support vectors of all machines; none for the linear kernel
    weights: Table  # a column for each machine, and a row for each support vector, or feature if linear
    intercepts: Table

    def scores(self, features: Table) -> Table:
        """For each label, its smallest margin over any opponent. The winner of the vote is kept on top."""
        margins = self.margins(features)
        scores = np.tile(np.where(self.trained, np.inf, -np.inf), (len(features), 1))
        votes = np.zeros_like(scores)
        for margin, (positive, negative) in zip(margins.T, self.sides, strict=True):
            scores[:, positive] = np.minimum(scores[:, positive], margin)
            if negative != REST:
                scores[:, negative] = np.minimum(scores[:, negative], -margin)
                votes[np.arange(len(votes)), np.where(margin > 0, positive, negative)] += 1
        scores[np.isposinf(scores)] = 0  # a label with no opponent
        # Only where no label beats all others can the vote and the smallest margins disagree.
        winners = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf).argmax(axis=1)
        overruled = np.flatnonzero(winners != scores.argmax(axis=1))
        scores[overruled, winners[overruled]] = scores[overruled].max(axis=1) + _LEAD_OF_THE_WINNER
        return scores

    def margins(self, features: Table) -> Table:
        """The decision value of each two-class machine."""
        scaled = standardise(features, self.mean, self.deviation)
        basis = scaled if self.kernel == "linear" else _kernel_values(self.kernel, scaled, self.support)
        return basis @ self.weights + self.intercepts

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        fields: dict[str, Any] = {**arrays, "kernel": str(arrays["kernel"])}
        return cls(**fields)

    def machine_signs(self, label: int, against: int) -> Table:
        """What each machine's margin adds to one label's lead over another."""

        def machine(positive: int, negative: int) -> Table:
            return (self.sides == (positive, negative)).all(axis=1).astype(np.float64)

        return (
            machine(label, against) - machine(against, label) + machine(label, REST) - machine(against, REST)
        )


def standardise(features: Table, mean: Table, deviation: Table) -> Table:
    """A feature that is NaN takes the training mean, and so adds nothing to a linear margin."""
    return np.nan_to_num((features - mean) / deviation)


def _kernel_values(kernel: Kernel, left: Table, right: Table) -> Table:
    gamma, products = 1 / left.shape[1], left @ right.T
    if kernel == "poly":
        return (gamma * products + POLYNOMIAL_OFFSET) ** POLYNOMIAL_DEGREE
    return np.exp(-gamma * ((left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products))
