"""Whether two systems differ by more than chance: over writers, and over folds."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from nli_spark.evaluation.metrics import Floats, Predictions, measures, tallies

PERMUTATIONS = 10_000
_PERMUTATIONS_AT_ONCE = 500
_ROUNDING = 1e-12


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
