"""The smoothing formulas, compiled for the loops of the estimator and of leave-one-out.

They follow Chen and Goodman (1998), and Heafield et al. (2013) for what `lmplz` does.

A sentence is `<s> symbols </s>`, also where it has no symbols. <s> is a context, and is never predicted.

An n-gram's *count* is how often it occurs. The Kneser-Ney methods use its *adjusted* count instead: the
number of distinct symbols to its left, except at the model's top order and for n-grams that start with <s>.
A context's *total* adds up the counts of the n-grams that continue it, and its *types* are their number.

With f from `discounted`, which is 0 for an unseen n-gram, and h' for the context h less its first symbol:

    interpolated   p(w | h) = f + spare_mass(h) p(w | h')
                   p(w)     = f + spare_mass() / V       V counts the symbols, </s> and <unk>, but not <s>
    back-off       p(w | h) = scale(h) f  if seen, else  weight(h) p(w | h')        both from `back_off`
                   p(w)     = f, and <unk> shares spare_mass() evenly with the vocabulary's unseen words

In both forms, an unseen context has p(w | h) = p(w | h'). A pruned n-gram still enters its context's total
and types and the counts of counts. It then counts as unseen, and its f joins the spare mass.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nli_spark.errors import SettingsError
from nli_spark.settings.systems import Smoothing

Floats = NDArray[np.float64]

WITTEN_BELL, RISTAD, KNESER_NEY, MODIFIED_KNESER_NEY = range(4)
_NO_MASS = 1e-12  # less than this is lost in the rounding of a sum of probabilities


class Method(NamedTuple):
    formula: int
    interpolated: bool
    adjusted: bool  # whether it uses adjusted counts


METHODS: dict[Smoothing, Method] = {
    "witten-bell": Method(WITTEN_BELL, interpolated=True, adjusted=False),
    "witten-bell-backoff": Method(WITTEN_BELL, interpolated=False, adjusted=False),
    "ristad": Method(RISTAD, interpolated=False, adjusted=False),
    "kneser-ney": Method(KNESER_NEY, interpolated=True, adjusted=True),
    "kneser-ney-backoff": Method(KNESER_NEY, interpolated=False, adjusted=True),
    "modified-kneser-ney": Method(MODIFIED_KNESER_NEY, interpolated=True, adjusted=True),
    "chen-goodman": Method(MODIFIED_KNESER_NEY, interpolated=False, adjusted=True),
}


@dataclass(frozen=True)
class ModelSpec:
    """Which model to estimate. Words outside its vocabulary are counted as <unk>."""

    order: int
    smoothing: Smoothing
    prune: tuple[int, ...] = ()  # as `lmplz --prune` takes it
    vocabulary: int | tuple[str, ...] | None = None  # this many of the most frequent words, or these words

    def __post_init__(self) -> None:
        # Falling thresholds would keep n-grams and drop their parts.
        if len(self.prune) > self.order or list(self.prune) != sorted(self.prune):
            raise SettingsError(
                f"The pruning thresholds '{' '.join(map(str, self.prune))}' fall, or outnumber the model's "
                f"{self.order} orders. Give at most one for each, and none below the one before, as in 0 0 1."
            )

    @property
    def method(self) -> Method:
        return METHODS[self.smoothing]

    def threshold(self, order: int) -> int:
        """N-grams of this order are dropped if they occur at most this often. Given words never are."""
        if order == 1 and isinstance(self.vocabulary, tuple):
            return -1
        return self.prune[min(order, len(self.prune)) - 1] if self.prune else 0


@njit(cache=True, nogil=True)
def discounts(method: Method, counts_of_counts: NDArray[np.int64]) -> tuple[Floats, NDArray[np.bool_]]:
    """What is taken from a count of 0, 1, 2, and 3 or more (orders x 4), and which orders fell back.

    `counts_of_counts` (orders x 4) has t1 to t4: how many n-grams have the count 1, 2, 3 and 4. With
    Y = t1 / (t1 + 2 t2), Kneser-Ney takes Y, and its modified form takes Dk = k - (k + 1) Y t(k+1) / tk.
    Where these are of no use, the order falls back on those of `lmplz --discount_fallback`.
    """
    found, fell_back = np.zeros((len(counts_of_counts), 4)), np.zeros(len(counts_of_counts), np.bool_)
    for row in range(len(counts_of_counts) if method.adjusted else 0):
        t = counts_of_counts[row].astype(np.float64)
        for k in range(1, 4):
            if method.formula == KNESER_NEY and t[0] and t[1]:
                found[row, k] = t[0] / (t[0] + 2 * t[1])
            elif t[0] and t[1] and t[2]:
                # With one division, so that 0 and k come out exactly.
                found[row, k] = k - (k + 1) * t[0] * t[k] / ((t[0] + 2 * t[1]) * t[k - 1])
            # A discount of 0 can leave a context no spare mass. One of k leaves a seen n-gram nothing of
            # its own, which only interpolation makes up for.
            fell_back[row] |= found[row, k] <= 0 or (found[row, k] == k and not method.interpolated)
        for k in range(1, 4 if fell_back[row] else 0):
            found[row, k] = 0.5 if method.formula == KNESER_NEY else 0.5 * k
    return found, fell_back


@njit(cache=True, inline="always", error_model="numpy")
def discounted(formula: int, count: float, total: float, types: float, discount: float) -> float:
    """An n-gram's own share f, given the discount for its count. The total must not be 0."""
    if formula == WITTEN_BELL:
        return count / (total + types)
    if formula == RISTAD:
        return count / total * (1 - spare_mass(formula, total, types, 0.0))
    return (count - discount) / total


@njit(cache=True, inline="always", error_model="numpy")
def spare_mass(formula: int, total: float, types: float, taken: float) -> float:
    """1 - Σ f over a context's n-grams, given the sum of the discounts that were `taken` from them."""
    if formula == WITTEN_BELL:
        return types / (total + types)
    if formula == RISTAD:
        return types * (types + 1) / (total * (total + 1) + 2 * types)
    return taken / total


@njit(cache=True, inline="always", error_model="numpy")
def back_off(spare: float, seen_below: float) -> tuple[float, float]:
    """A context's scale and weight in the back-off form. `seen_below` is Σ p(w | h') over its seen words.

    Where those words leave no mass below, the context is renormalised instead of discounted. As <unk> keeps
    some mass, that takes a limited vocabulary, or Ristad's method on counts in the millions.
    """
    if 1 - seen_below < _NO_MASS:
        return 1 / (1 - spare), 1.0
    return 1.0, spare / (1 - seen_below)
