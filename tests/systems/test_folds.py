import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.systems.interface import grouped_splits


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 6)), min_size=2, max_size=40), st.integers(2, 10))
def test_folds_partition_the_rows_keep_groups_whole_and_keep_every_l1_in_training(writers, folds):
    labels, sizes = np.array(writers).T
    targets, groups = labels.repeat(sizes), np.arange(len(sizes)).repeat(sizes)
    rows = np.arange(len(targets))
    splits = grouped_splits(rows, targets, groups, folds, seed=0)
    assert len(splits) == min(folds, len(writers))
    assert sorted(np.concatenate([split.test for split in splits])) == list(rows)
    for split in splits:
        assert len(split.train) + len(split.test) == len(rows)
        assert not set(groups[split.train]) & set(groups[split.test])
        assert set(np.flatnonzero(np.bincount(labels) > 1)) <= set(targets[split.train])


def test_the_seed_decides_the_folds():
    rows = np.arange(40)
    first, again, other = (
        grouped_splits(rows, rows % 2, rows, 5, seed)[0].test.tolist() for seed in (0, 0, 1)
    )
    assert first == again != other
