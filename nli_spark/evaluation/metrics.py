"""Accuracy, F1 and calibration error, their intervals, and tests of whether two systems differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import stdtr

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]

CALIBRATION_BINS = 10
MACRO_F1_RULE = (
    "Macro-F1 is the mean F1 of the L1s that have a held-out essay. "
    "Answering any other L1 counts as a mistake, and adds no term to the mean."
)
PERMUTATIONS = 10_000
_PERMUTATIONS_AT_ONCE = 500
_ROUNDING = 1e-12
# A confound is notable once it explains this part of the score's lead over chance, or more.
_NOTABLE_SHARE = 0.25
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
    baseline: Rows | None = None  # TF-IDF's answer

    def answered(self, predicted: Rows) -> Self:
        """The same items, with another system's answers."""
        return type(self)(self.truth, predicted, self.groups)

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


def notable_lead(score: float, chance: float) -> float:
    """How much of a system's macro-F1 a confound must explain."""
    return _NOTABLE_SHARE * max(score - chance, 0)


def is_notable(without_text: Estimate, score: float, chance: float) -> bool:
    return without_text.interval[0] > chance and without_text.value - chance >= notable_lead(score, chance)


def permutation_test(first: Predictions, second: Predictions, label_count: int) -> Floats:
    """Two-tailed p-values of the differences in accuracy, in macro-F1, and then in each L1's F1.

    If the systems are alike, it is chance which of them gave which answers to a writer. So each permutation
    swaps their answers for a random half of the writers. An L1 with no essay gets NaN.
    """
    one, other = tallies(first, label_count), tallies(second, label_count)

    def distances(swaps: np.ndarray) -> Floats:
        moved = swaps @ (other - one)
        ours, theirs = measures(one.sum(axis=0) + moved), measures(other.sum(axis=0) - moved)
        return np.abs(np.column_stack([ours[name] - theirs[name] for name in ("accuracy", "macro_f1", "f1")]))

    observed = distances(np.zeros((1, one.shape[0])))[0]
    random = np.random.default_rng(0)
    as_large = np.zeros(len(observed))
    for _ in range(PERMUTATIONS // _PERMUTATIONS_AT_ONCE):
        swaps = random.integers(2, size=(_PERMUTATIONS_AT_ONCE, one.shape[0]), dtype=np.uint8)
        as_large += (distances(swaps) >= observed - _ROUNDING).sum(axis=0)
    # The observed answers are one of the permutations, so a p-value is never 0.
    return np.where(np.isnan(observed), np.nan, (as_large + 1) / (PERMUTATIONS + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values corrected for their number, by Holm's step-down method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()


def corrected_t_test(differences: Floats, test_to_train_ratio: float) -> float | None:
    """The two-tailed p-value of two systems' differences over the same folds. One fold gives none.

    Folds share training essays, so Nadeau and Bengio (2003) grow the variance 1/k to 1/k + n_test/n_train.
    """
    folds = len(differences)
    if folds < 2:
        return None
    variance = (1 / folds + test_to_train_ratio) * differences.var(ddof=1)
    if variance == 0:
        return 0.0 if differences.any() else 1.0
    return float(2 * stdtr(folds - 1, -abs(differences.mean()) / np.sqrt(variance)))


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
