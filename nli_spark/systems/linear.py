"""Linear classifiers on sparse features, and the two ways to fit them: LIBLINEAR, and conjugate gradients.

scikit-learn and joblib are imported where they are used, as scoring never needs them.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.progress import log
from nli_spark.systems.interface import Rows, Scores, Split, grouped_splits

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus

Task = TypeVar("Task")
Result = TypeVar("Result")
Floats = NDArray[np.floating]

RIDGE_TOLERANCE = 0.03  # further passes change the accuracy no more
MOST_PASSES = 100
_CALIBRATION_FOLDS = 3
# With fewer non-zero features than this over all fits, starting processes costs more than it saves.
_ENTRIES_WORTH_PROCESSES = 30_000_000


@dataclass(frozen=True)
class LinearModel:
    """To save it, store `vars(model)`. To load it, call `LinearModel(**arrays)`."""

    weights: NDArray[np.float32]  # a row for each feature, a column for each label
    intercepts: NDArray[np.float64]  # -inf for a label that it was not trained on

    def scores(self, features: sparse.csr_matrix) -> Scores:
        return features @ self.weights + self.intercepts


def fit_svm(
    features: sparse.csr_matrix,
    targets: Rows,
    labels: int,
    *,
    cost: float,
    seed: int,
    tolerance: float,
    weights: Floats | None = None,
) -> LinearModel:
    """The L2-loss support vector classifier, each label against the rest, with the labels balanced."""
    from sklearn.svm import LinearSVC

    present, sizes = np.unique(targets, return_counts=True)
    model = LinearModel(np.zeros((features.shape[1], labels), np.float32), np.full(labels, -np.inf))
    model.intercepts[present if len(present) else slice(None)] = 0
    if len(present) < 2 or not features.shape[1]:
        return model
    # Not "balanced", which would undo the weights that were given to a label's essays.
    balance = dict(zip(present, sizes.mean() / sizes, strict=True))
    svm = LinearSVC(C=cost, dual=True, tol=tolerance, class_weight=balance, random_state=seed)
    with warnings.catch_warnings():
        # Many L1s with few essays each are still classes.
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm.fit(features, targets, sample_weight=weights)
    # With two labels there is one classifier, which speaks for the second.
    signs = np.array([-1, 1]) if len(present) == 2 else 1
    model.weights[:, present] = svm.coef_.T * signs
    model.intercepts[present] = svm.intercept_ * signs
    return model


def solve_ridges(
    kernel_times: Callable[[Floats], Floats],
    wanted: Floats,
    penalties: Floats,
    report: Callable[[float], None] = lambda share_done: None,
) -> tuple[Floats, Floats, Floats]:
    """Ridge regressions side by side, by block conjugate gradients (O'Leary 1980).

    Each solves (X X' + diag(penalties)) dual + intercepts = wanted, with duals that sum to 0, so its weights
    are X' dual. `kernel_times(D)` is X (X' D): one pass over the features, which serves every regression.
    `wanted` is [texts, labels]. `penalties` is [regressions, texts], and infinite for a left-out text.
    Returned are the duals and every text's scores, both [regressions, texts, labels], and the intercepts.
    """
    # The unknowns are dual / scale, which gives the equations a diagonal of about 1 whatever the penalties.
    scale = (1 / np.sqrt(1 + penalties)).astype(np.float32)[:, :, None]
    total = (scale**2).sum(axis=1, keepdims=True)

    def without_intercept(values: Floats) -> Floats:
        return values - scale @ (scale.mT @ values / total)

    residual = without_intercept(scale * wanted.astype(np.float32))
    direction, dual, scores = residual.copy(), np.zeros_like(residual), np.zeros_like(residual)
    at_first = np.linalg.norm(residual, axis=(1, 2)).clip(min=1e-3)
    for _ in range(MOST_PASSES):
        product = np.stack(np.hsplit(kernel_times(np.hstack(list(scale * direction))), len(scale)))
        image = without_intercept(scale * product + (1 - scale**2) * direction)
        # The labels share their directions, which halves the passes. Those that repeat others are dropped.
        inverse = np.linalg.pinv(direction.mT @ image, 1e-5, hermitian=True)
        step = inverse @ (direction.mT @ residual)
        dual += scale * (direction @ step)
        scores += product @ step
        residual -= image @ step
        direction = residual - direction @ (inverse @ (image.mT @ residual))
        if (left := (np.linalg.norm(residual, axis=(1, 2)) / at_first).max()) < RIDGE_TOLERANCE:
            break
        report(max(np.log(left) / np.log(RIDGE_TOLERANCE), 0))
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


def in_parallel(fit: Callable[[Task], Result], tasks: Sequence[Task], entries: int) -> list[Result]:
    """Run independent fits, each on about `entries` non-zero features. Large arrays are shared, not copied.

    Threads would share LIBLINEAR's one random generator, and no two runs would give the same model.
    """
    from joblib import Parallel, cpu_count, delayed

    processes = min(len(tasks), cpu_count()) if entries * len(tasks) >= _ENTRIES_WORTH_PROCESSES else 1
    return list(Parallel(n_jobs=processes, batch_size=1)(delayed(fit)(task) for task in tasks))
