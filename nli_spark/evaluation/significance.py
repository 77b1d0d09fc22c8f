"""The corrected resampled t-test of Nadeau and Bengio (2003)."""

import numpy as np
from scipy.stats import t as student

from nli_spark.evaluation.metrics import Floats


def corrected_t_test(differences: Floats, test_to_train_ratio: float) -> float | None:
    """The two-tailed p-value of two systems' differences over the same folds. One fold gives none.

    Folds share training essays, so the plain test's variance 1/k grows to 1/k + n_test/n_train.
    """
    folds = len(differences)
    if folds < 2:
        return None
    variance = (1 / folds + test_to_train_ratio) * differences.var(ddof=1)
    if variance == 0:
        return 0.0 if differences.any() else 1.0
    return float(2 * student.sf(abs(differences.mean()) / np.sqrt(variance), folds - 1))
