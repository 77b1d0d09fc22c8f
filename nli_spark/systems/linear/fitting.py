# MOVED
# The functions below go once the stacked system has its own solver.
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.systems.interface import Rows
from nli_spark.systems.linear import (
    LIBLINEAR_TOLERANCE,
    LinearModel,
)


def fit_logistic(
    features: sparse.csr_matrix, targets: Rows, labels: int, *, cost: float, seed: int, passes: int
) -> LinearModel:
    """L2-regularised logistic regression, stopped after at most `passes` passes over the texts."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model, present = _blank_model(features, targets, labels)
    if len(present) > 1 and features.shape[1]:
        weights = len(targets) / (len(present) * np.bincount(targets)[targets])
        regression = LogisticRegression(
            C=cost, solver="liblinear", dual=True, tol=LIBLINEAR_TOLERANCE, max_iter=passes, random_state=seed
        )
        for label in present:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.simplefilter(
                    "ignore", FutureWarning
                )  # pyproject.toml keeps to releases that have it
                _fit(regression, features, targets == label, weights)
            model.weights[:, label], model.intercepts[label] = regression.coef_[0], regression.intercept_[0]
    return model


def with_frequent_columns_first(
    fit: Callable[[sparse.csr_matrix], LinearModel], features: sparse.csr_matrix
) -> LinearModel:
    """`fit(features)`, sooner, as the busy weights stay in the processor's cache. It spoils `features`."""
    frequencies = np.bincount(features.indices, minlength=features.shape[1])
    rank = np.empty(len(frequencies), dtype=features.indices.dtype)
    rank[np.argsort(-frequencies, kind="stable")] = np.arange(len(rank))
    features.indices[:] = rank[features.indices]
    ranked = sparse.csr_matrix((features.data, features.indices, features.indptr), features.shape)
    ranked.sort_indices()
    model = fit(ranked)
    return LinearModel(model.weights[rank], model.intercepts)


def _blank_model(features: sparse.csr_matrix, targets: Rows, labels: int) -> tuple[LinearModel, Rows]:
    """A model that cannot tell the labels of `targets` apart, and those labels."""
    present = np.unique(targets)
    intercepts = np.full(labels, -np.inf if len(present) else 0.0)
    intercepts[present] = 0
    return LinearModel(np.zeros((features.shape[1], labels), dtype=np.float32), intercepts), present


def _fit(
    estimator: Any, features: sparse.csr_matrix, targets: Any, weights: NDArray[Any] | None = None
) -> None:
    with warnings.catch_warnings():
        # Many L1s with few essays each are still classes.
        warnings.filterwarnings("ignore", "The number of unique classes")
        estimator.fit(features, targets, sample_weight=weights)
