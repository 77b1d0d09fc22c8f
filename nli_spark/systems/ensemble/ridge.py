"""Kernel ridge regression with a linear kernel, whose dual solution folds back into one weight a feature.

The kernel is that of the `shared` features alone, those that two writers or more have. A feature of one
writer adds only to that writer's own block of the kernel, where it acts as a second, far larger penalty.
It still gets its weight from the dual solution, for the new text that has it too.

Scores are departures from the mean of what their own regression was to predict. Leaving a text out moves
that mean away from the text's label, by which a combiner could tell the label.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import blas, lapack

from nli_spark.progress import log
from nli_spark.systems.interface import Rows, Scores, Split
from nli_spark.systems.linear.model import LinearModel

Mask = NDArray[np.bool_]

# Small beside the rows' length of 1: with far more features than texts, it need only keep copies apart.
PENALTY = 0.05
# Features in more than this share of the texts are multiplied faster as dense columns.
_DENSE_SHARE = 0.04
_COLUMNS_AT_ONCE = 2048
_ROWS_AT_ONCE = 512
_TOLERANCE = 0.02
MOST_ITERATIONS = 300


def fit_exactly(
    features: sparse.csr_matrix, shared: Mask, wanted: Scores, groups: Rows, splits: Sequence[Split] = ()
) -> tuple[LinearModel, Scores]:
    """The model, and each text's scores from the regression without its group. Cubic in the texts.

    With H the inverse of the penalised kernel, leaving out the group g changes its scores to
    wanted[g] - inverse(H[g, g]) @ dual[g], so that one inversion serves every group.
    The test texts of `splits` are scored without their group and without all that their split leaves out.
    """
    kernel = _upper_kernel(features, shared)
    kernel += 1  # a constant feature, for the intercept
    kernel[np.diag_indices_from(kernel)] += PENALTY
    factor, _ = lapack.dpotrf(kernel, overwrite_a=True)
    inverse, _ = lapack.dpotri(factor, overwrite_c=True)
    dual = blas.dsymm(1.0, inverse, wanted)
    left_out, total = np.empty_like(wanted), wanted.sum(axis=0)
    by_group = np.argsort(groups, kind="stable")
    for rows in np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1):
        _, residuals, _ = lapack.dposv(inverse[np.ix_(rows, rows)], dual[rows])
        mean = (total - wanted[rows].sum(axis=0)) / max(len(wanted) - len(rows), 1)
        left_out[rows] = wanted[rows] - residuals - mean
    if splits:
        inverse = np.triu(inverse) + np.triu(inverse, 1).T
    for split in splits:
        left_out[split.test] = _scores_without(split, inverse, dual, wanted, groups)
    return _primal(features, dual, wanted), left_out


def _scores_without(split: Split, inverse: Scores, dual: Scores, wanted: Scores, groups: Rows) -> Scores:
    """The formula of `fit_exactly` for the texts P that a split leaves out, with one group's others W.

    H[P, P] is solved once. Each W then corrects the result, through its Schur complement.
    """
    out = np.setdiff1d(np.arange(len(wanted)), split.train)
    others = split.train[np.isin(groups[split.train], groups[split.test])]
    _, solved, _ = lapack.dposv(
        inverse[np.ix_(out, out)], np.hstack([dual[out], inverse[np.ix_(out, others)]])
    )
    residuals, effects = np.hsplit(solved, [wanted.shape[1]])
    places, total = np.searchsorted(out, split.test), wanted[split.train].sum(axis=0)
    scores = wanted[split.test] - residuals[places] - total / len(split.train)
    for group in np.unique(groups[others]):
        own, scored = groups[others] == group, groups[split.test] == group
        rows, links = others[own], inverse[np.ix_(others[own], out)]
        complement = inverse[np.ix_(rows, rows)] - links @ effects[:, own]
        own_residuals = np.linalg.solve(complement, dual[rows] - links @ residuals)
        mean = (total - wanted[rows].sum(axis=0)) / max(len(split.train) - len(rows), 1)
        scores[scored] += (
            effects[np.ix_(places[scored], own)] @ own_residuals + total / len(split.train) - mean
        )
    return scores


def fit_iteratively(
    features: sparse.csr_matrix, shared: Mask, wanted: Scores, splits: Sequence[Split]
) -> tuple[LinearModel, Scores]:
    """The same model, and the scores of the splits' test texts in ascending order. Linear in the texts."""
    # All the regressions at once, side by side, so that each pass over the features serves them all.
    rows = np.arange(len(wanted))
    takes_part = np.column_stack([np.isin(rows, own) for own in (rows, *(split.train for split in splits))])
    regressions = takes_part.shape[1]
    dual = _conjugate_gradients(
        features[:, shared], np.tile(wanted, regressions), takes_part.repeat(wanted.shape[1], axis=1)
    )
    whole, *others = np.hsplit(dual, regressions)
    left_out = np.empty_like(wanted)
    for split, own in zip(splits, others, strict=True):
        left_out[split.test] = _primal(features, own, wanted[split.train]).scores(features[split.test])
    tested = np.sort(np.concatenate([split.test for split in splits]))
    return _primal(features, whole, wanted), left_out[tested]


def _primal(features: sparse.csr_matrix, dual: Scores, wanted: Scores) -> LinearModel:
    mean = wanted.sum(axis=0) / max(len(wanted), 1)
    return LinearModel(features.T @ dual.astype(np.float32), dual.sum(axis=0) - mean)


def _upper_kernel(features: sparse.csr_matrix, shared: Mask) -> NDArray[np.float64]:
    """The dot products of the rows. Only the upper triangle is meant, as LAPACK reads no more."""
    texts = features.shape[0]
    common = shared & (np.bincount(features.indices, minlength=len(shared)) > _DENSE_SHARE * texts)
    kernel = np.zeros((texts, texts), dtype=np.float32, order="F")
    columns = features[:, common].tocsc()
    for start in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
        block = columns[:, start : start + _COLUMNS_AT_ONCE].toarray()
        kernel = blas.ssyrk(1.0, block, beta=1.0, c=kernel, overwrite_c=True)
    rare = features[:, shared & ~common]
    for start in range(0, texts, _ROWS_AT_ONCE):
        end = start + _ROWS_AT_ONCE
        kernel[:end, start:end] += (rare[:end] @ rare[start:end].T).toarray()
    return kernel.astype(np.float64)


def _conjugate_gradients(features: sparse.csr_matrix, wanted: Scores, takes_part: Mask) -> Scores:
    """Solve the penalised kernel's equations for each column, among the texts that take part in it."""
    dual = np.zeros_like(wanted)
    residual = wanted * takes_part
    direction, squares = residual.copy(), (residual**2).sum(axis=0)
    enough = _TOLERANCE**2 * squares
    for _ in range(MOST_ITERATIONS):
        unsolved = squares > enough
        if not unsolved.any():
            break
        image = features @ (features.T @ direction.astype(np.float32))
        image = (image + direction.sum(axis=0) + PENALTY * direction) * takes_part
        step = np.divide(squares, (direction * image).sum(axis=0), out=np.zeros_like(squares), where=unsolved)
        dual += step * direction
        residual -= step * image
        earlier, squares = squares, (residual**2).sum(axis=0)
        direction = (
            residual + np.divide(squares, earlier, out=np.zeros_like(step), where=unsolved) * direction
        )
    if (unsolved := squares > enough).any():
        log.warning(
            "Conjugate gradients stopped after %d passes with a residual of %.1f%%, above the %.0f%% that "
            "they aim at, so the model may be less accurate. Raise ensemble.kernel_essays to solve exactly.",
            MOST_ITERATIONS,
            100 * _TOLERANCE * np.sqrt((squares[unsolved] / enough[unsolved]).max()),
            100 * _TOLERANCE,
        )
    return dual
