"""Accuracy, F1 and calibration error, their intervals, and tests of whether two systems differ.

All are measured on `answers`, a table with a row for each held-out essay. It has the true `l1`, the L1 that
was `predicted`, and the number of the `writer`, whose essays are resampled together.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import stdtr

Floats = NDArray[np.float64]
# A figure, followed by the same figure in each resample. Estimates of one set of essays are paired, so the
# difference of two is an estimate too. It is NaN in a resample that has none of the essays it is about.
Estimate = Floats

MACRO_F1_RULE = (
    "Macro-F1 is the mean F1 of the L1s that have a held-out essay. "
    "Answering any other L1 counts as a mistake, and adds no term to the mean."
)
PERMUTATIONS = 10_000
_PERMUTATIONS_AT_ONCE = 500
_ROUNDING = 1e-12
_CALIBRATION_BINS = 10
# A confound is notable once it explains this part of the score's lead over chance, or more.
_NOTABLE_SHARE = 0.25
_RESAMPLES = 2000
# More writers than this are dealt into as many random sets. That keeps the interval and bounds its cost.
_MOST_UNITS = 4000


class Figures(NamedTuple):
    accuracy: Estimate
    macro_f1: Estimate
    precision: pd.DataFrame  # this and the next two have an Estimate for each L1 that has an essay
    recall: pd.DataFrame
    f1: pd.DataFrame

    @property
    def headline(self) -> dict[str, Any]:
        return reported(accuracy=self.accuracy, macro_f1=self.macro_f1)


def tested_l1s(answers: pd.DataFrame) -> pd.Index:
    return pd.Index(sorted(answers["l1"].unique()))


def figures(answers: pd.DataFrame, column: str = "predicted", resamples: int = _RESAMPLES) -> Figures:
    """Those of the L1s in this column, which may be another system's answers."""
    tallies = _tallies(answers, column)
    return _measured(_draws(tallies.shape[0], resamples) @ tallies, tested_l1s(answers))


def figures_of_folds(answers: pd.DataFrame) -> Figures:
    """With a value for each `position` of a split, in place of the figure and its resamples."""
    return _measured(_tallies(answers.assign(writer=answers["position"])).toarray(), tested_l1s(answers))


def interval(estimate: Estimate) -> list[float]:
    return np.nanpercentile(np.asarray(estimate)[1:], (2.5, 97.5)).tolist()


def reported(**estimates: Estimate | None) -> dict[str, Any]:
    """Each figure and its 95% interval, as entries of a JSON object. Both are null for None."""
    entries: dict[str, Any] = {}
    for name, estimate in estimates.items():
        entries[name] = None if estimate is None else float(estimate[0])
        entries[f"{name}_interval"] = None if estimate is None else interval(estimate)
    return entries


def confidence_bins(answers: pd.DataFrame) -> pd.Series:
    """Which of ten bins of equal width each answer's `probability` is in."""
    return (answers["probability"] * _CALIBRATION_BINS).astype(int).clip(upper=_CALIBRATION_BINS - 1)


def calibration_error(answers: pd.DataFrame) -> Estimate:
    """The mean gap between `probability` and accuracy, over the `confidence_bins`."""
    bins = confidence_bins(answers)
    right = answers["predicted"] == answers["l1"]
    gaps = _totals(answers, bins, right - answers["probability"])
    return (gaps.abs().sum(axis=1) / _totals(answers, bins, 1).sum(axis=1)).to_numpy()


def accuracy_by(answers: pd.DataFrame, column: str) -> pd.DataFrame:
    """An Estimate for each value of the column, such as each prompt, in the order of their first essays."""
    right = answers["predicted"] == answers["l1"]
    return _totals(answers, answers[column], right) / _totals(answers, answers[column], 1)


def resampled_unit(has_author: pd.Series) -> str:
    """What intervals and tests draw as one, in words."""
    if has_author.all():
        return "authors"
    return "authors where they are known, and else essays" if has_author.any() else "essays"


def is_notable(effect: Estimate, score: float, chance: float) -> bool:
    """Whether the macro-F1 that a confound explains is surely above 0, and a large part of the system's."""
    return bool(interval(effect)[0] > 0 and effect[0] >= _NOTABLE_SHARE * max(score - chance, 0))


def paired_tests(first: pd.DataFrame, second: pd.DataFrame) -> list[dict[str, Any]]:
    """The first's accuracy, macro-F1, and then each L1's F1, less the second's, with two-tailed p-values.

    If the systems are alike, it is chance which of them gave which answers to a writer. So each permutation
    swaps their answers for a random half of the writers.
    """
    one, other = _tallies(first), _tallies(second)
    labels = tested_l1s(first)
    units = one.shape[0]

    def compared(totals: Floats) -> Floats:
        found = _measured(totals, labels)
        return np.column_stack([found.accuracy, found.macro_f1, found.f1])

    differences = compared(_draws(units, _RESAMPLES) @ one) - compared(_draws(units, _RESAMPLES) @ other)
    random = np.random.default_rng(0)
    as_large = np.zeros(differences.shape[1])
    for _ in range(PERMUTATIONS // _PERMUTATIONS_AT_ONCE):
        moved = random.integers(2, size=(_PERMUTATIONS_AT_ONCE, units), dtype=np.uint8) @ (other - one)
        permuted = compared(one.sum(axis=0) + moved) - compared(other.sum(axis=0) - moved)
        as_large += (np.abs(permuted) >= np.abs(differences[0]) - _ROUNDING).sum(axis=0)
    # The observed answers are one of the permutations, so a p-value is never 0.
    p_values = ((as_large + 1) / (PERMUTATIONS + 1)).tolist()
    return [reported(difference=own) | {"p_value": p} for own, p in zip(differences.T, p_values, strict=True)]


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


def _tallies(answers: pd.DataFrame, column: str = "predicted") -> csr_array:
    """(resampled units, 3 * L1s): how often each L1 is the truth, the answer, and the right answer."""
    truth = answers["l1"]
    counted = truth, answers[column], truth.where(truth == answers[column])
    return hstack([_by_unit(answers, cells, tested_l1s(answers), 1) for cells in counted], "csr")


def _measured(totals: Floats, labels: pd.Index) -> Figures:
    """From rows of summed `_tallies`. An L1 that has essays and is never the answer has a precision of 0."""
    true, predicted, right = (pd.DataFrame(part, columns=labels) for part in np.hsplit(totals, 3))
    right = right.where(true > 0)
    f1 = 2 * right / (true + predicted)
    accuracy = np.nansum(right, axis=1) / np.nansum(true, axis=1)
    return Figures(accuracy, np.nanmean(f1, axis=1), right / predicted.clip(1), right / true, f1)


def _totals(answers: pd.DataFrame, cells: pd.Series, values: pd.Series | int) -> pd.DataFrame:
    """For each distinct cell, an Estimate of the sum of its essays' values."""
    names = pd.Index(cells.dropna().unique())
    by_unit = _by_unit(answers, cells, names, values)
    return pd.DataFrame(_draws(by_unit.shape[0], _RESAMPLES) @ by_unit, columns=names)


def _by_unit(answers: pd.DataFrame, cells: pd.Series, names: pd.Index, values: pd.Series | int) -> csr_array:
    """(resampled units, names): the sum of the values of the essays whose cell is that name."""
    writers, units = np.unique(answers["writer"], return_inverse=True)
    if len(writers) > _MOST_UNITS:
        units = np.random.default_rng(0).permutation(len(writers))[units] % _MOST_UNITS
    columns = names.get_indexer(cells)
    named = columns >= 0
    entries = np.full(len(cells), values, np.float64)[named], (units[named], columns[named])
    return csr_array(entries, shape=(units.max() + 1, len(names)))


@lru_cache(maxsize=1)
def _draws(units: int, resamples: int) -> Floats:
    """(1 + resamples, units): a row of ones, and then how often each resample has each unit.

    It depends on these two numbers alone, which pairs two systems.
    """
    drawn = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), resamples)
    return np.asfortranarray(np.vstack([np.ones(units), drawn]))  # the layout that SciPy multiplies uncopied
