"""LIBLINEAR's two dual solvers, one label against the rest, for all labels in the same pass.

LIBLINEAR reads its own copy of the matrix once for each label, and waits on memory for every rare n-gram.
Here one read fetches that n-gram's weights for sixteen labels: see benchmarks/papers_solver.py for the gain.
"""

import math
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
_WEIGHTS_IN_A_LINE = 16  # of the processor's cache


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
    present = np.unique(targets)
    signs = np.where(targets[:, None] == present, 1.0, -1.0)
    weights = _aligned_zeros(features.shape[1], len(present))
    intercepts, duals = np.zeros(len(present)), np.zeros(signs.shape)
    matrix = features.data, features.indices, features.indptr
    optimise = partial(_pass, *matrix, signs, costs, loss == "logistic", weights, intercepts, duals)
    random = np.random.default_rng(seed)
    for _ in range(passes if len(present) > 1 else 0):
        order = random.permutation(len(targets))
        moved = optimise(order)
        if moved.max() < TOLERANCE:
            break
        if loss == "squared-hinge":
            # A few similar essays settle slowly, so the hundredth that moved most go round again.
            optimise(np.tile(order[np.argsort(-moved)[: len(order) // 100]], _REPEATS))
    untrained = np.full(labels, -np.inf if len(present) else 0.0)
    model = LinearModel(np.zeros((len(weights), labels), np.float32), untrained)
    model.weights[:, present] = weights[:, : len(present)]
    model.intercepts[present] = intercepts
    return model


def _aligned_zeros(rows: int, columns: int) -> NDArray[np.float32]:
    """With further columns, so that each row takes whole lines of the cache."""
    width = math.ceil(columns / _WEIGHTS_IN_A_LINE) * _WEIGHTS_IN_A_LINE
    spacious = np.zeros(rows * width + _WEIGHTS_IN_A_LINE, np.float32)
    start = -spacious.ctypes.data // spacious.itemsize % _WEIGHTS_IN_A_LINE
    return spacious[start : start + rows * width].reshape(rows, width)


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
    # The loops over labels become vector operations only if their indices are unsigned and their length
    # is no constant. Otherwise a pass takes twice as long.
    width = np.uint64(weights.shape[1])
    scores, steps, moved = np.zeros(width, np.float32), np.zeros(width, np.float32), np.zeros(len(order))
    for turn, text in enumerate(order):
        entries = range(np.uint64(row_starts[text]), np.uint64(row_starts[text + 1]))
        scores[:] = 0
        square = 1.0  # |x|², with the intercept's feature
        for entry in entries:
            value, column = values[entry], np.uint32(columns[entry])
            square += value**2
            for label in range(width):
                scores[label] += value * weights[column, label]
        for own in range(len(intercepts)):
            sign, old = signs[text, own], duals[text, own]
            margin = sign * (scores[own] + intercepts[own])
            if logistic:
                new = _logistic_dual(margin - square * old, square, costs[text])
            else:  # Hsieh et al. 2008, "A dual coordinate descent method for large-scale linear SVM"
                slack = 0.5 / costs[text]
                new = max(old - (margin - 1 + slack * old) / (square + slack), 0.0)
            duals[text, own] = new
            steps[own] = sign * (new - old)
            intercepts[own] += steps[own]
            moved[turn] = max(moved[turn], square * abs(new - old))
        for entry in entries:
            value, column = values[entry], np.uint32(columns[entry])
            for label in range(width):
                weights[column, label] += value * steps[label]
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
