"""Accuracy, macro-F1 and calibration error, with intervals from resampling whole writers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nli_spark.evaluation.cross_validation import Predictions
from nli_spark.systems.interface import Rows

Floats = NDArray[np.float64]
RESAMPLES = 2000
CALIBRATION_BINS = 10
_INTERVAL_PERCENTILES = (2.5, 97.5)
_RESAMPLES_AT_ONCE = 200


@dataclass(frozen=True)
class Estimate:
    """A figure, and the same figure in each resample. Estimates from one set of essays are paired."""

    value: float
    resampled: Floats

    @property
    def interval(self) -> list[float]:
        return np.percentile(self.resampled, _INTERVAL_PERCENTILES).tolist()

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)


@dataclass(frozen=True)
class Figures:
    confusion: Rows  # true L1 by predicted L1
    accuracy: Estimate
    macro_f1: Estimate


def figures(predictions: Predictions, label_count: int) -> Figures:
    cells = predictions.truth * label_count + predictions.predicted
    totals = _resampled_totals(predictions.groups, cells, np.ones(len(cells)), label_count**2)
    confusions = totals.reshape(-1, label_count, label_count)
    return Figures(confusions[0].astype(np.int64), _first(accuracy(confusions)), _first(macro_f1(confusions)))


def confusion_matrix(truth: Rows, predicted: Rows, label_count: int) -> Rows:
    cells = np.bincount(truth * label_count + predicted, minlength=label_count**2)
    return cells.reshape(label_count, label_count)


def accuracy(confusions: NDArray[np.number]) -> Floats:
    return np.trace(confusions, axis1=-2, axis2=-1) / confusions.sum(axis=(-2, -1))


def precision_recall_f1(confusions: NDArray[np.number]) -> tuple[Floats, Floats, Floats]:
    """For each L1, of one confusion matrix or of a stack of them. A ratio of nothing is 0."""
    right = np.diagonal(confusions, axis1=-2, axis2=-1)
    true, predicted = confusions.sum(axis=-1), confusions.sum(axis=-2)
    return (
        right / np.maximum(predicted, 1),
        right / np.maximum(true, 1),
        2 * right / np.maximum(true + predicted, 1),
    )


def macro_mean(by_label: Floats, confusions: NDArray[np.number]) -> Floats:
    """The mean over the L1s that occur as a truth or as a prediction, as scikit-learn takes it."""
    occurs = confusions.sum(axis=-1) + confusions.sum(axis=-2) > 0
    return by_label.sum(axis=-1) / occurs.sum(axis=-1)


def macro_f1(confusions: NDArray[np.number]) -> Floats:
    return macro_mean(precision_recall_f1(confusions)[2], confusions)


def confidence_bins(confidence: Floats) -> Rows:
    return np.minimum((confidence * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)


def calibration_error(confidence: Floats, right: NDArray[np.bool_], groups: Rows) -> Estimate:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    bins = confidence_bins(confidence)
    gaps = _resampled_totals(groups, bins, right - confidence, CALIBRATION_BINS)
    sizes = _resampled_totals(groups, bins, np.ones(len(bins)), CALIBRATION_BINS)
    return _first(np.abs(gaps).sum(axis=1) / sizes.sum(axis=1))


def _resampled_totals(groups: Rows, cells: Rows, values: Floats, cell_count: int) -> Floats:
    """Each cell's total: in the first row as it is, and in the others with groups drawn at random."""
    names, group_numbers = np.unique(groups, return_inverse=True)
    by_group = csr_array((values, (group_numbers, cells)), shape=(len(names), cell_count))
    # The draws depend on the groups alone, which is what pairs two systems' estimates.
    random = np.random.default_rng(0)
    chances = np.full(len(names), 1 / len(names))
    totals = [np.ones((1, len(names))) @ by_group]
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        totals.append(random.multinomial(len(names), chances, _RESAMPLES_AT_ONCE) @ by_group)
    return np.concatenate(totals)


def _first(values: Floats) -> Estimate:
    return Estimate(float(values[0]), values[1:])
