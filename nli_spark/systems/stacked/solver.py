"""LIBLINEAR's two dual solvers, one label against the rest, for sixteen labels in the same pass.

LIBLINEAR reads its own copy of the matrix once for each label, and waits on memory for every rare n-gram.
Here one read fetches that n-gram's weights for all sixteen: see benchmarks/papers_solver.py for the gain.
"""

from functools import partial
from typing import Literal

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.systems.interface import Rows
from nli_spark.systems.linear import LinearModel

Loss = Literal["logistic", "squared-hinge"]
TOLERANCE = 0.05  # it stops after a pass in which no text's own step moved its margin this far
_REPEATS = 20
_LANES = 16  # so many weights fill one line of the processor's cache


def fit_linear(
    features: sparse.csr_matrix,
    targets: Rows,
    labels: int,
    costs: NDArray[np.float64],
    *,
    loss: Loss,
    seed: int,
    passes: int = 1000,
) -> LinearModel:
    """For each label, minimise |w|² / 2 + Σ costs[i] loss(y[i] w·x[i]), where w includes the intercept.

    `features` is texts x features, in float32. A label that no text has scores -inf, unless none has any.
    """
    present, width = np.unique(targets), features.shape[1]
    model = LinearModel(np.zeros((width, labels), np.float32), np.zeros(labels))
    if len(present):
        model.intercepts[np.bincount(targets, minlength=labels) == 0] = -np.inf
    if len(present) < 2:
        return model
    random, matrix = np.random.default_rng(seed), (features.data, features.indices, features.indptr)
    for group in np.split(present, range(_LANES, len(present), _LANES)):
        signs = np.where(targets[:, None] == group, 1.0, -1.0)
        weights, intercepts, duals = _aligned_zeros(width), np.zeros(len(group)), np.zeros(signs.shape)
        optimise = partial(_pass, *matrix, signs, costs, loss == "logistic", weights, intercepts, duals)
        for _ in range(passes):
            order = random.permutation(len(targets))
            moved = optimise(order)
            if moved.max() < TOLERANCE:
                break
            if loss == "squared-hinge":
                # A few similar essays settle slowly, so the hundredth that moved most go round again.
                restless = order[np.argsort(-moved)[: len(order) // 100]]
                optimise(np.tile(restless, _REPEATS))
        model.weights[:, group] = weights[:, : len(group)]
        model.intercepts[group] = intercepts
    return model


def _aligned_zeros(rows: int) -> NDArray[np.float32]:
    """Rows x _LANES, with each row in one line of the cache."""
    spacious = np.zeros((rows + 1) * _LANES, np.float32)
    start = -spacious.ctypes.data // spacious.itemsize % _LANES
    return spacious[start : start + rows * _LANES].reshape(rows, _LANES)


@njit(cache=True, nogil=True, fastmath=True)
def _pass(
    values: NDArray[np.float32],
    columns: NDArray[np.int32],
    row_starts: Rows,
    signs: NDArray[np.float64],
    costs: NDArray[np.float64],
    logistic: bool,
    weights: NDArray[np.float32],
    intercepts: NDArray[np.float64],
    duals: NDArray[np.float64],
    order: Rows,
) -> NDArray[np.float64]:
    """Optimise the dual variables of each of `order`, in place. Returns how far each moved its margins."""
    # This is _LANES, in a form that makes each loop over the lanes one vector operation. With the constant
    # itself, or with signed indices, Numba makes sixteen operations, and a pass takes twice as long.
    lanes = np.uint64(weights.shape[1] & _LANES)
    scores, steps, moved = np.zeros(lanes, np.float32), np.zeros(lanes, np.float32), np.zeros(len(order))
    for turn, text in enumerate(order):
        entries = range(np.uint64(row_starts[text]), np.uint64(row_starts[text + 1]))
        scores[:] = 0
        square = 1.0  # |x|², with the intercept's feature
        for entry in entries:
            value, column = values[entry], np.uint32(columns[entry])
            square += value**2
            for lane in range(lanes):
                scores[lane] += value * weights[column, lane]
        for label in range(len(intercepts)):
            sign, old = signs[text, label], duals[text, label]
            margin = sign * (scores[label] + intercepts[label])
            if logistic:
                new = _logistic_dual(margin - square * old, square, costs[text])
            else:  # Hsieh et al. 2008, "A dual coordinate descent method for large-scale linear SVM"
                slack = 0.5 / costs[text]
                new = max(old - (margin - 1 + slack * old) / (square + slack), 0.0)
            duals[text, label] = new
            steps[label] = sign * (new - old)
            intercepts[label] += steps[label]
            moved[turn] = max(moved[turn], square * abs(new - old))
        for entry in entries:
            value, column = values[entry], np.uint32(columns[entry])
            for lane in range(lanes):
                weights[column, lane] += value * steps[lane]
    return moved


@njit(cache=True, nogil=True)
def _logistic_dual(margin_without: float, square: float, cost: float) -> float:
    """The a that solves log(a / (cost - a)) + square a + margin_without = 0.

    Newton's method on the log-odds starts at the curve's inflection, from where it cannot overshoot.
    """
    log_odds, step = 0.0, 1.0
    while abs(step) > 1e-4:
        share = 1 / (1 + np.exp(-log_odds))
        step = (log_odds + square * cost * share + margin_without) / (1 + square * cost * share * (1 - share))
        log_odds -= step
    return cost / (1 + np.exp(-log_odds))
