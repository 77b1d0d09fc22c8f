"""How a member learns a weight for each feature and L1: by kernel ridge regression, or by naive Bayes.

A learner takes the TF-IDF rows X of a fold's training texts. It gives its model, and the scores of the test
texts of each of the fold's inner splits. Those come from the split's training texts less the scored text's
writer, and are [tested texts, L1s].

Ridge regression solves (K + diag(penalties)) A = Y for the dual A, where K = X X' + 1 and Y has a column for
each L1. Its weights are X' A. Its scores are departures from the mean of the Y that it was fitted to: leaving
a text out moves that mean away from the text's L1, by which a combiner could tell the L1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from nli_spark.features.sparse.counts import summed_by
from nli_spark.features.sparse.weighting import MIN_WRITERS
from nli_spark.features.terms import Floats
from nli_spark.systems.interface import Rows, Scores, Split
from nli_spark.systems.linear import LinearModel, solve_ridges

_DENSE_SHARE = 0.04  # features in more than this share of the texts are multiplied faster as dense columns
_COLUMNS_AT_ONCE = 2048
_ROWS_AT_ONCE = 512
_SMOOTHING = 1.0  # naive Bayes adds this many writers to each feature, divided among the L1s by their sizes

Learned = tuple[LinearModel, list[Scores]]
Learner = Callable[[sparse.csr_matrix, "Examples"], Learned]


@dataclass(frozen=True)
class Examples:
    """What is known of a fold's training texts. The L1s that occur are numbered from 0."""

    targets: Rows
    writers: Rows
    weights: Floats  # their mean is 1
    penalty: float  # of ridge regression, for a text of weight 1
    splits: Sequence[Split]

    @property
    def wanted(self) -> Scores:
        """Y: each text's L1 as an indicator, less the mean of its row."""
        labels = self.targets.max() + 1
        return np.eye(labels)[self.targets] - 1 / labels


def exact_ridge(features: sparse.csr_matrix, examples: Examples) -> Learned:
    """One inversion serves the model and every left-out text. Its time is cubic in the texts."""
    kernel, wanted = _upper_kernel(features), examples.wanted
    kernel[np.diag_indices_from(kernel)] += examples.penalty / examples.weights
    inverse = _inverse(kernel)
    dual = inverse @ wanted
    mean = np.average(wanted, axis=0, weights=examples.weights)
    model = LinearModel(features.T @ dual.astype(np.float32), dual.sum(axis=0) - mean)
    return model, [_left_out_scores(split, inverse, dual, wanted, examples) for split in examples.splits]


def iterative_ridge(features: sparse.csr_matrix, examples: Examples) -> Learned:
    """In time linear in the texts. No writer may be on both sides of a split."""
    rows, wanted, splits = np.arange(features.shape[0]), examples.wanted, examples.splits
    weights = examples.weights * [np.isin(rows, own) for own in (rows, *(split.train for split in splits))]
    duals, scores, intercepts = solve_ridges(
        lambda columns: features @ (features.T @ columns), wanted, weights, examples.penalty
    )
    means = weights @ wanted / weights.sum(axis=1, keepdims=True)
    inner = [own[split.test] - mean for split, own, mean in zip(splits, scores[1:], means[1:], strict=True)]
    return LinearModel(features.T @ duals[0], intercepts[0] - means[0]), inner


def naive_bayes(features: sparse.csr_matrix, examples: Examples) -> Learned:
    """A feature's weight for an L1 is log(1 + n / (_SMOOTHING * share)), less its mean over the L1s.

    n counts the L1's writers who use the feature, and `share` is the L1's part of all such counts. This is
    the log-likelihood of a bag of features with Dirichlet smoothing, up to terms that all L1s have.
    """
    labels, writers = examples.targets.max() + 1, examples.writers
    writers_of_l1s = pd.DataFrame({"writer": writers, "l1": examples.targets, "weight": examples.weights})
    pairs = writers_of_l1s.groupby(["writer", "l1"])
    pair_of_row, pair_weights = pairs.ngroup().to_numpy(), pairs["weight"].mean().to_numpy()
    pair_l1s = pairs["l1"].first().to_numpy()

    def counted(rows: Rows) -> tuple[sparse.csr_matrix, sparse.csr_matrix, Floats]:
        """[writers, features] of each writer's part of n, [L1s, features] of n, and each L1's total."""
        uses = sparse.diags(pair_weights) @ summed_by(pair_of_row[rows], features[rows], len(pair_l1s)).sign()
        counts = summed_by(pair_l1s, uses, labels)
        return uses.sorted_indices(), counts.sorted_indices(), 1 + counts @ np.ones(features.shape[1])

    def log_ratios(counts: sparse.csr_matrix, totals: Floats) -> sparse.csc_matrix:
        return (sparse.diags(totals.sum() / totals / _SMOOTHING) @ counts).log1p().T

    def left_out_scores(split: Split) -> Scores:
        """Only the score of a text's own L1 changes when its writer is taken out of the counts."""
        uses, counts, totals = counted(split.train)
        entries = features[split.test].tocoo()
        l1s, own = examples.targets[split.test], pair_of_row[split.test]
        own_uses = _cells(uses, own[entries.row], entries.col)
        entries.data *= uses.getnnz(axis=0)[entries.col] - (own_uses > 0) >= MIN_WRITERS
        scores = (entries @ log_ratios(counts, totals)).toarray()
        own_totals = (uses @ np.ones(features.shape[1]))[own]
        shares = (totals[l1s] - own_totals) / totals.sum()
        others = (_cells(counts, l1s[entries.row], entries.col) - own_uses).clip(min=0)
        terms = entries.data * np.log1p(others / (_SMOOTHING * shares[entries.row]))
        scores[np.arange(len(l1s)), l1s] = np.bincount(entries.row, terms, len(l1s))
        return scores - scores.mean(axis=1, keepdims=True)

    weights = log_ratios(*counted(np.arange(len(writers)))[1:]).astype(np.float32).toarray(order="C")
    model = LinearModel(weights - weights.mean(axis=1, keepdims=True), np.zeros(labels))
    return model, [left_out_scores(split) for split in examples.splits]


def _cells(matrix: sparse.csr_matrix, rows: Rows, columns: Rows) -> Floats:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def _left_out_scores(
    split: Split, inverse: Floats, dual: Floats, wanted: Floats, examples: Examples
) -> Scores:
    """Each test text's scores from a regression that has seen neither P nor W.

    P are the texts outside `split.train`, and W those inside it that the scored text's writer wrote.

    With H the inverse of the penalised kernel, the regression without any texts O misses Y[O] by
    inv(H[O, O]) A[O]. O is P and W together, and all writers share P, so
    H[P, P] is inverted once and each W is solved for through its Schur complement S:

        E = inv(H[P, P]) H[P, W]        S = H[W, W] - H[W, P] E
        errors[W] = inv(S) (A[W] - E' A[P])        errors[P] = inv(H[P, P]) A[P] - E errors[W]
    """
    writers, weights = examples.writers, examples.weights
    outside = np.setdiff1d(np.arange(len(wanted)), split.train)  # P
    others = split.train[np.isin(writers[split.train], writers[split.test])]  # every W
    others = others[np.argsort(writers[others], kind="stable")]
    links, of_outside = inverse[np.ix_(others, outside)], _inverse(inverse[np.ix_(outside, outside)])
    effects, errors = links @ of_outside, np.zeros_like(wanted)  # `effects` has each writer's E'
    sizes = np.bincount(writers[others])[writers[others]]
    for size in np.unique(sizes):
        # All the writers with this many texts are solved for at once: `places` is [writers, size].
        places = np.flatnonzero(sizes == size).reshape(-1, size)
        own = others[places]
        complements = inverse[own[:, :, None], own[:, None, :]] - links[places] @ effects[places].mT
        errors[own] = np.linalg.solve(complements, dual[own] - effects[places] @ dual[outside])
    has_same_writer = writers[outside, None] == writers[others]
    errors[outside] = of_outside @ dual[outside] - (effects.T * has_same_writer) @ errors[others]

    # Each writer's regression has its own mean of Y. The last column sums the weights.
    weighted = (weights[:, None] * np.column_stack([wanted, np.ones(len(wanted))]))[split.train]
    sums = weighted.sum(axis=0) - summed_by(writers[split.train], weighted, writers.max() + 1)
    means = sums[:, :-1] / sums[:, -1:].clip(min=1e-9)
    return wanted[split.test] - errors[split.test] - means[writers[split.test]]


def _inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, whose upper triangle is read and overwritten."""
    if not len(matrix):
        return matrix
    factor, status = lapack.dpotrf(matrix, overwrite_a=True)
    if status == 0:
        upper, status = lapack.dpotri(factor, overwrite_c=True)
    if status != 0:
        raise np.linalg.LinAlgError(f"The kernel cannot be inverted: LAPACK gave the error code {status}.")
    upper += np.triu(upper, 1).T
    return upper


def _upper_kernel(features: sparse.csr_matrix) -> Floats:
    """X X' + 1, in which the 1 is the intercept's feature. Only the upper triangle is complete."""
    texts = features.shape[0]
    is_common = features.getnnz(axis=0) > _DENSE_SHARE * texts
    kernel = np.ones((texts, texts), order="F")
    common, rare = features[:, is_common].tocsc(), features[:, ~is_common]
    for start in range(0, common.shape[1], _COLUMNS_AT_ONCE):
        block = common[:, start : start + _COLUMNS_AT_ONCE].toarray()
        kernel += (block @ block.T).T
    for start in range(0, texts, _ROWS_AT_ONCE):
        end = start + _ROWS_AT_ONCE
        kernel[:end, start:end] += (rare[:end] @ rare[start:end].T).toarray()
    return kernel
