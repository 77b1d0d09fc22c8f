"""Linear models of sparse features, and ridge regression by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.progress import log
from nli_spark.systems.interface import Rows, Scores, Split, grouped_splits

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus

Floats = NDArray[np.floating]

RIDGE_TOLERANCE = 0.03  # further passes change the accuracy no more
MOST_PASSES = 100
_CALIBRATION_FOLDS = 3


@dataclass(frozen=True)
class LinearModel:
    """To save it, store `vars(model)`. To load it, call `LinearModel(**arrays)`."""

    weights: NDArray[np.float32]  # a row for each feature, a column for each label
    intercepts: Floats  # -inf for a label that it was not trained on

    def scores(self, features: sparse.csr_matrix) -> Scores:
        return features @ self.weights + self.intercepts


def solve_ridges(
    kernel_times: Callable[[Floats], Floats],
    wanted: Floats,
    weights: Floats,
    penalty: float,
    report: Callable[[float], None] = lambda share_done: None,
) -> tuple[Floats, Floats, Floats]:
    """Ridge regressions side by side, by block conjugate gradients (O'Leary 1980).

    Each solves (X X' + diag(penalty / weights)) dual + intercepts = wanted, with duals that sum to 0. Its
    model is X' dual. `kernel_times(D)` is X (X' D): one pass over the features, which serves them all.
    `wanted` is [texts, labels]. `weights` is [regressions, texts], and 0 for a left-out text.
    Returned are the duals and every text's scores, both [regressions, texts, labels], and the intercepts.
    """
    # The unknowns are dual / scale, which gives the equations a diagonal of about 1 whatever the weights.
    scale = np.sqrt(weights / (weights + penalty)).astype(np.float32)[:, :, None]
    total = (scale**2).sum(axis=1, keepdims=True)

    def without_intercept(values: Floats) -> Floats:
        return values - scale @ (scale.mT @ values / total)

    residual = without_intercept(scale * wanted.astype(np.float32))
    direction, dual, scores = residual.copy(), np.zeros_like(residual), np.zeros_like(residual)
    at_first = np.linalg.norm(residual, axis=(1, 2)).clip(min=1e-3)
    # Rounding errors along the kernel's leading eigenvectors grow several times in each pass, until the model
    # depends on the order of the shards' sums. The first passes span those eigenvectors, and sooner with many
    # labels, so every direction is made conjugate to theirs again, as in exact arithmetic it would be.
    first_passes: list[tuple[Floats, Floats, Floats]] = []
    passes_kept = 2 + 20 // wanted.shape[1]
    for _ in range(MOST_PASSES):
        product = np.stack(np.hsplit(kernel_times(np.hstack(list(scale * direction))), len(scale)))
        image = without_intercept(scale * product + (1 - scale**2) * direction)
        # The labels share their directions, which halves the passes. Those that repeat others are dropped.
        inverse = np.linalg.pinv(direction.mT @ image, 1e-5, hermitian=True)
        step = inverse @ (direction.mT @ residual)
        dual += scale * (direction @ step)
        scores += product @ step
        residual -= image @ step
        conjugate_to = [*first_passes, (direction, inverse, image)]
        first_passes = conjugate_to[:passes_kept]
        direction = residual.copy()
        for earlier, inverse, image in conjugate_to:
            direction -= earlier @ (inverse @ (image.mT @ direction))
        direction = without_intercept(direction)  # or the kernel would magnify what rounding left of it
        left = (np.linalg.norm(residual, axis=(1, 2)) / at_first).max()
        report(np.log(left.clip(RIDGE_TOLERANCE, 1)) / np.log(RIDGE_TOLERANCE))
        if left < RIDGE_TOLERANCE:
            break
    else:
        log.warning(
            "A ridge regression stopped after %d passes, with %.0f%% unsolved.", MOST_PASSES, 100 * left
        )
    intercepts = ((scale**2).mT @ (wanted - scores + dual) / total).astype(np.float32)
    return dual, scores + intercepts, intercepts[:, 0]


def calibration_splits(corpus: "Corpus", train: Rows, seed: int, essays: int = 800) -> list[Split]:
    """Splits within `train`, by writer: only as many of them as it takes to score this many essays."""
    splits = grouped_splits(train, corpus.targets, corpus.groups, _CALIBRATION_FOLDS, seed)
    scored = np.cumsum([len(split.test) for split in splits])
    return splits[: np.searchsorted(scored, essays) + 1]
