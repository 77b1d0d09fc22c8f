"""LIBLINEAR's two dual solvers, one label against the rest, for sixteen labels in the same pass.

LIBLINEAR reads its own copy of the matrix once for each label, and waits on memory for every rare n-gram.
Here one read fetches that n-gram's weights for all sixteen: see benchmarks/papers_solver.py for the gain.
"""

from typing import Any, Literal

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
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

    `features` is texts x features, in float32. A label that no text has scores -inf.
    """
    present, width = np.unique(targets), features.shape[1]
    model = LinearModel(
        np.zeros((width, labels), np.float32), np.full(labels, -np.inf if len(present) else 0.0)
    )
    model.intercepts[present] = 0
    random, matrix = np.random.default_rng(seed), (features.data, features.indices, features.indptr)
    for first in range(0, len(present) if len(present) > 1 else 0, _LANES):
        group = present[first : first + _LANES]
        signs = np.where(targets[:, None] == group, 1.0, -1.0)
        weights, intercepts, duals = _aligned_zeros(width), np.zeros(len(group)), np.zeros(signs.shape)
        state: tuple[Any, ...] = (signs, costs, loss == "logistic", weights, intercepts, duals)
        for _ in range(passes):
            order = random.permutation(len(targets))
            moved = _pass(*matrix, order, *state)
            if moved.max() < TOLERANCE:
                break
            if loss == "squared-hinge":
                # A few similar essays settle slowly, so the hundredth that moved most go round again.
                restless = order[np.argsort(-moved)[: len(order) // 100]]
                _pass(*matrix, np.tile(restless, _REPEATS), *state)
        model.weights[:, group], model.intercepts[group] = weights[:, : len(group)], intercepts
    return model


def _aligned_zeros(rows: int) -> NDArray[np.float32]:
    """Rows x _LANES, with each row in one line of the cache."""
    spacious = np.zeros((rows + 1) * _LANES, np.float32)
    start = -spacious.ctypes.data // spacious.itemsize % _LANES
    return spacious[start : start + rows * _LANES].reshape(rows, _LANES)


@intrinsic
def _add_scaled(_: Any, target: Any, to_row: Any, factor: Any, source: Any, from_row: Any) -> Any:
    """`target[to_row] += factor * source[from_row]` as one vector operation, which Numba would not make."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(32)

        def row(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            rows = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(rows, [arguments[place + 1]])

        factors = vector(ir.Undefined)
        for lane in range(_LANES):
            factors = builder.insert_element(factors, arguments[2], index(lane))
        products = builder.fmul(factors, builder.load(row(3), align=4))
        builder.store(builder.fadd(builder.load(row(0), align=4), products), row(0), align=4)

    return types.void(target, types.intp, types.float32, source, types.intp), generate


@njit(cache=True, nogil=True, fastmath=True)
def _pass(
    values: NDArray[np.float32],
    columns: NDArray[np.int32],
    row_starts: Rows,
    order: Rows,
    signs: NDArray[np.float64],
    costs: NDArray[np.float64],
    logistic: bool,
    weights: NDArray[np.float32],
    intercepts: NDArray[np.float64],
    duals: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Optimise the dual variables of each of `order`, in place. Returns how far each moved its margins."""
    scores, steps, moved = np.zeros(_LANES, np.float32), np.zeros(_LANES, np.float32), np.zeros(len(order))
    for turn, text in enumerate(order):
        scores[:], square = 0, 1.0
        for entry in range(row_starts[text], row_starts[text + 1]):
            square += values[entry] ** 2
            _add_scaled(scores, 0, values[entry], weights, columns[entry])  # type: ignore[call-arg]
        for label in range(len(intercepts)):
            sign, old = signs[text, label], duals[text, label]
            margin = sign * (scores[label] + intercepts[label])
            if logistic:
                new = _logistic_dual(margin - square * old, square, costs[text])
            else:  # Hsieh et al. 2008, "A dual coordinate descent method for large-scale linear SVM"
                slack = 0.5 / costs[text]
                new = max(old - (margin - 1 + slack * old) / (square + slack), 0.0)
            duals[text, label], steps[label] = new, sign * (new - old)
            intercepts[label] += steps[label]
            moved[turn] = max(moved[turn], square * abs(new - old))
        for entry in range(row_starts[text], row_starts[text + 1]):
            _add_scaled(weights, columns[entry], values[entry], steps, 0)  # type: ignore[call-arg]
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
