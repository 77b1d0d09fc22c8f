"""Prompt and proficiency as features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CATEGORIES = ("prompt", "proficiency")


def known_values(values: Sequence[str | None]) -> list[str]:
    return sorted({value for value in values if value})


def indicators(values: Sequence[str | None], known: Sequence[str]) -> NDArray[np.float64]:
    """A column for each known value. A missing or unseen value is NaN in all, and so has no effect."""
    matches = _folded(values)[:, None] == _folded(known)
    return np.where(matches.any(axis=1, keepdims=True), matches, np.nan)


def _folded(values: Sequence[str | None]) -> NDArray[np.object_]:
    """New essays may spell a label in another case than the training essays did."""
    return np.array([value.casefold() if isinstance(value, str) else None for value in values], dtype=object)
