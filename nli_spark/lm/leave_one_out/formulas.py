"""The formulas of `lm.smoothing` for one n-gram at a time, as compiled loops need them."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.lm.smoothing import FALLBACK_DISCOUNTS, FALLBACK_SINGLE_DISCOUNT
from nli_spark.settings.lm import Smoothing

WITTEN_BELL, RISTAD, KNESER_NEY, MODIFIED_KNESER_NEY = range(4)
FORMULAS: dict[Smoothing, int] = {
    "witten-bell": WITTEN_BELL,
    "witten-bell-backoff": WITTEN_BELL,
    "ristad": RISTAD,
    "kneser-ney": KNESER_NEY,
    "kneser-ney-backoff": KNESER_NEY,
    "modified-kneser-ney": MODIFIED_KNESER_NEY,
    "chen-goodman": MODIFIED_KNESER_NEY,
}


@njit(cache=True)
def discounts(formula: int, interpolated: bool, of_counts: NDArray[np.int64]) -> tuple[float, float, float]:
    """For a count of 1, of 2, and of 3 or more. `of_counts[k]` n-grams of this order have the count k."""
    t1, t2, t3, t4 = float(of_counts[1]), float(of_counts[2]), float(of_counts[3]), float(of_counts[4])
    if formula != MODIFIED_KNESER_NEY:
        single = t1 / (t1 + 2 * t2) if t1 and t2 else FALLBACK_SINGLE_DISCOUNT
        return single, single, single
    if t1 and t2 and t3 and (t4 or interpolated):
        d1 = 1 - 2 * t1 * t2 / ((t1 + 2 * t2) * t1)
        d2 = 2 - 3 * t1 * t3 / ((t1 + 2 * t2) * t2)
        d3 = 3 - 4 * t1 * t4 / ((t1 + 2 * t2) * t3)
        if d2 > 0 and d3 > 0:
            return d1, d2, d3
    return FALLBACK_DISCOUNTS


@njit(cache=True, inline="always", error_model="numpy")
def discounted(formula: int, count: float, total: float, types: float, discount: float) -> float:
    if formula == WITTEN_BELL:
        return count / (total + types)
    if formula == RISTAD:
        return count / total * (1 - spare_mass(formula, total, types, 0.0))
    return (count - discount) / total


@njit(cache=True, inline="always", error_model="numpy")
def spare_mass(formula: int, total: float, types: float, taken: float) -> float:
    if formula == WITTEN_BELL:
        return types / (total + types)
    if formula == RISTAD:
        return types * (types + 1) / (total * (total + 1) + 2 * types)
    return taken / total
