"""Accuracy, F1 and calibration error, with intervals from resampling whole writers."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]

CALIBRATION_BINS = 10
MACRO_F1_RULE = (
    "Macro-F1 is the mean F1 of the L1s that have a held-out essay. "
    "Answering any other L1 counts as a mistake, and adds no term to the mean."
)
_RESAMPLES = 2000
# More writers than this are dealt into as many random sets. That keeps the interval and bounds its cost.
_MOST_UNITS = 4000


@dataclass(frozen=True)
class Predictions:
    """One entry for each held-out item: an essay, a writer or a sentence."""

    truth: Rows
    predicted: Rows
    groups: Rows  # items that are resampled together
    probabilities: Floats | None = None  # (items, L1s)
    of_writer: Rows | None = None  # the answer for all the held-out essays of the item's author
    unadapted: Rows | None = None  # the answer before adapting
    is_adapted: NDArray[np.bool_] | None = None  # whether adapting was applied to the item's test set

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """Some of the answers, with nothing but their truth and groups."""
        return type(self)(self.truth[kept], self.predicted[kept], self.groups[kept])


@dataclass(frozen=True)
class Estimate:
    """A figure, and the same figure in each resample. Estimates from one set of essays are paired.

    An L1's figure is NaN wherever it has no essay, and its interval comes from the other resamples.
    """

    value: float
    resampled: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From the figure followed by its resamples."""
        return cls(float(values[0]), values[1:])

    @property
    def interval(self) -> list[float]:
        return np.nanpercentile(self.resampled, (2.5, 97.5)).tolist()

    def named(self, name: str) -> dict[str, Any]:
        """As two entries of a JSON object, which are null for an L1 with no essay."""
        if np.isnan(self.value):
            return {name: None, f"{name}_interval": None}
        return {name: self.value, f"{name}_interval": self.interval}

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)


@dataclass(frozen=True)
class Figures:
    accuracy: Estimate
    macro_f1: Estimate
    essays: list[int]  # this and the next three have one for each L1
    precision: list[Estimate]
    recall: list[Estimate]
    f1: list[Estimate]

    @property
    def headline(self) -> dict[str, Any]:
        return self.accuracy.named("accuracy") | self.macro_f1.named("macro_f1")


def figures(predictions: Predictions, label_count: int) -> Figures:
    found = measures(_resampled_totals(tallies(predictions, label_count)))
    return Figures(
        accuracy=Estimate.of(found["accuracy"]),
        macro_f1=Estimate.of(found["macro_f1"]),
        essays=np.bincount(predictions.truth, minlength=label_count).tolist(),
        precision=list(map(Estimate.of, found["precision"].T)),
        recall=list(map(Estimate.of, found["recall"].T)),
        f1=list(map(Estimate.of, found["f1"].T)),
    )


def tallies(predictions: Predictions, label_count: int) -> csr_array:
    """(resampled units, 3 * L1s): how often each L1 is the truth, the answer, and the right answer."""
    groups, truth, predicted = predictions.groups, predictions.truth, predictions.predicted
    ones, right = np.ones(len(truth)), (truth == predicted).astype(np.float64)
    counted = ((truth, ones), (predicted, ones), (truth, right))
    return hstack([_by_unit(groups, labels, values, label_count) for labels, values in counted], "csr")


def measures(totals: Floats) -> dict[str, Floats]:
    """From sums of `tallies`, one sum or a row for each. `precision`, `recall` and `f1` are each L1's.

    They are NaN for an L1 with no essay. An L1 that has essays and is never the answer has a precision of 0.
    """
    true, predicted, right = np.split(totals, 3, axis=-1)
    right_if_tested = np.where(true > 0, right, np.nan)
    f1 = 2 * right_if_tested / np.maximum(true + predicted, 1)
    return {
        "accuracy": right.sum(axis=-1) / true.sum(axis=-1),
        "macro_f1": np.nanmean(f1, axis=-1),
        "precision": right_if_tested / np.maximum(predicted, 1),
        "recall": right_if_tested / np.maximum(true, 1),
        "f1": f1,
    }


def confusion_matrix(predictions: Predictions, label_count: int) -> Rows:
    """(true L1s, predicted L1s)"""
    cells = np.bincount(predictions.truth * label_count + predictions.predicted, minlength=label_count**2)
    return cells.reshape(label_count, label_count)


def confidence_bins(confidence: Floats) -> Rows:
    return np.minimum((confidence * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)


def calibration_error(confidence: Floats, right: NDArray[np.bool_], groups: Rows) -> Estimate:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    gaps, sizes = _totals_and_sizes(groups, confidence_bins(confidence), right - confidence)
    return Estimate.of(np.abs(gaps).sum(axis=1) / sizes.sum(axis=1))


def accuracy_of_parts(parts: Rows, right: NDArray[np.bool_], groups: Rows) -> list[Estimate]:
    """The accuracy in each part of the essays, such as a prompt. `parts` numbers them from 0."""
    totals, sizes = _totals_and_sizes(groups, parts, right.astype(np.float64))
    return list(map(Estimate.of, (totals / np.where(sizes > 0, sizes, np.nan)).T))


def resampled_unit(has_author: pd.Series) -> str:
    """What intervals and tests draw as one, in words."""
    if has_author.all():
        return "authors"
    return "authors where they are known, and else essays" if has_author.any() else "essays"


def _totals_and_sizes(groups: Rows, cells: Rows, values: Floats) -> tuple[Floats, Floats]:
    count = int(cells.max()) + 1
    totals = _resampled_totals(_by_unit(groups, cells, values, count))
    return totals, _resampled_totals(_by_unit(groups, cells, np.ones(len(cells)), count))


def _by_unit(groups: Rows, cells: Rows, values: Floats, cell_count: int) -> csr_array:
    """(resampled units, cells): the sum of the items' values."""
    names, units = np.unique(groups, return_inverse=True)
    if len(names) > _MOST_UNITS:
        units = np.random.default_rng(0).permutation(len(names))[units] % _MOST_UNITS
    return csr_array((values, (units, cells)), shape=(units.max() + 1, cell_count))


def _resampled_totals(by_unit: csr_array) -> Floats:
    """(1 + resamples, cells): each cell's total as it is, and then with the units drawn at random."""
    return _draws(by_unit.shape[0]) @ by_unit


@lru_cache(maxsize=1)
def _draws(units: int) -> Floats:
    """How often each resample has each unit. It depends on their number alone, which pairs two systems."""
    drawn = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _RESAMPLES)
    return np.asfortranarray(np.vstack([np.ones(units), drawn]))  # the layout that SciPy multiplies uncopied
