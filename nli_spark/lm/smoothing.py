"""The smoothing formulas, element by element on arrays, for the estimator and for leave-one-out.

They follow Chen and Goodman (1998), and Heafield et al. (2013) for what `lmplz` does.

A sentence is `<s> symbols </s>`, also where it has no symbols. <s> is a context, and is never predicted.

An n-gram's *count* is how often it occurs. Where `uses_adjusted_counts`, it is instead the number of distinct
symbols to its left, except at the model's top order and for n-grams that start with <s>. A context's *total*
is the sum of the counts of the n-grams that continue it, and its *types* are their number.

With f from `discounted`, which is 0 for an unseen n-gram, and h' for the context h less its first symbol:

    interpolated   p(w | h) = f + spare_mass(h) p(w | h')
                   p(w)     = f + spare_mass() / V       V counts the symbols, </s> and <unk>, but not <s>
    back-off       p(w | h) = scale(h) f  if seen, else  weight(h) p(w | h')        both from `back_off`
                   p(w)     = f, and <unk> also gets spare_mass()

In both forms, an unseen context has p(w | h) = p(w | h'). A pruned n-gram still enters its context's total
and types and the counts of counts. It then counts as unseen, and its f joins the spare mass.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nli_spark.settings.lm import Smoothing

Floats = NDArray[np.float64]

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # those of `lmplz --discount_fallback`
FALLBACK_SINGLE_DISCOUNT = 0.5
NO_MASS = 1e-12  # less than this is lost in the rounding of a sum of probabilities


def is_interpolated(smoothing: Smoothing) -> bool:
    return smoothing in ("witten-bell", "kneser-ney", "modified-kneser-ney")


def uses_adjusted_counts(smoothing: Smoothing) -> bool:
    """Whether it is of the Kneser-Ney family. Only those methods have discounts."""
    return smoothing in ("kneser-ney", "kneser-ney-backoff", "modified-kneser-ney", "chen-goodman")


def discounts(smoothing: Smoothing, counts_of_counts: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
    """One order's discounts for a count of 1, of 2, and of 3 or more, and whether they are the fallback.

    The last axis holds how many n-grams of that order have a count of 1, 2, 3 and 4. It becomes the three
    discounts, which are 0 for the methods that have none.
    """
    t = np.asarray(counts_of_counts, np.float64)
    t1, t2 = t[..., :1], t[..., 1:2]
    if not uses_adjusted_counts(smoothing):
        return np.zeros_like(t[..., :3]), np.zeros(t.shape[:-1], bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        if smoothing in ("kneser-ney", "kneser-ney-backoff"):
            usable = (t1 > 0) & (t2 > 0)
            single = np.where(usable, t1 / (t1 + 2 * t2), FALLBACK_SINGLE_DISCOUNT)
            return np.repeat(single, 3, axis=-1), ~usable[..., 0]
        # Chen and Goodman's D_k = k - (k + 1) Y t_(k+1) / t_k, with one division so that 0 and k are exact.
        k = np.arange(1, 4)
        modified = k - (k + 1) * t1 * t[..., 1:] / ((t1 + 2 * t2) * t[..., :3])
    # A discount of 0 can leave a context no spare mass. One of k leaves a seen n-gram nothing of its own,
    # which only interpolation makes up for.
    in_range = (modified > 0) & ((modified <= k) if is_interpolated(smoothing) else (modified < k))
    usable = np.asarray((in_range & (t[..., :3] > 0)).all(axis=-1))
    return np.where(usable[..., None], modified, FALLBACK_DISCOUNTS), ~usable


def discounted(
    smoothing: Smoothing, count: NDArray, total: NDArray, types: NDArray, discount: NDArray | float
) -> Floats:
    """An n-gram's own share f. `discount` is the one for its count, and 0 for a count of 0. total > 0."""
    if uses_adjusted_counts(smoothing):
        return (count - discount) / total
    if smoothing == "ristad":
        return count / total * (1 - spare_mass(smoothing, total, types, 0.0))
    return count / (total + types)


def spare_mass(smoothing: Smoothing, total: NDArray, types: NDArray, taken: NDArray | float) -> Floats:
    """1 - Σ f over a context's n-grams, given the sum of the discounts `taken` from them. total > 0."""
    if uses_adjusted_counts(smoothing):
        return taken / total
    if smoothing == "ristad":
        return types * (types + 1.0) / (total * (total + 1.0) + 2 * types)
    return types / (total + types)


def back_off(spare: NDArray, seen_below: NDArray) -> tuple[Floats, Floats]:
    """A context's scale and weight in the back-off form. `seen_below` is Σ p(w | h') over its seen words.

    Where those words leave no mass below, the context is renormalised instead of discounted. As <unk> keeps
    some mass, that takes a capped vocabulary, or Ristad's method on counts in the millions.
    """
    left_below = 1 - seen_below
    exhausted = left_below < NO_MASS
    scale = 1 / np.where(exhausted, 1 - spare, 1.0)
    return scale, np.where(exhausted, 1.0, spare / np.maximum(left_below, NO_MASS))
