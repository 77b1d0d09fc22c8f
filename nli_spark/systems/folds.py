"""Folds that keep a group's essays together and spread each L1 evenly."""

import numpy as np

from nli_spark.systems.interface import Rows, Split


def grouped_splits(rows: Rows, targets: Rows, groups: Rows, folds: int, seed: int) -> list[Split]:
    """Split `rows` into at most `folds` folds. `targets` and `groups` cover the whole corpus.

    Each group, largest first, joins the fold that has the least of its L1. So an L1 with two groups or more
    is in every training set, which scikit-learn's StratifiedGroupKFold does not promise.
    """
    _, first_rows, group_of_row, sizes = np.unique(
        groups[rows], return_index=True, return_inverse=True, return_counts=True
    )
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    load = np.zeros((folds, targets.max() + 1), dtype=np.int64)
    fold_of_group = np.empty(len(sizes), dtype=np.int64)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        target = targets[rows[first_rows[group]]]
        fold = np.lexsort((load.sum(axis=1), load[:, target]))[0]
        fold_of_group[group] = fold
        load[fold, target] += sizes[group]
    fold_of_row = fold_of_group[group_of_row]
    return [
        Split(str(fold), rows[fold_of_row != fold], rows[fold_of_row == fold])
        for fold in np.unique(fold_of_row)
    ]
