from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import normalize

from nli_spark.systems.ensemble import learners
from nli_spark.systems.ensemble.learners import Examples, exact_ridge, iterative_ridge, naive_bayes
from nli_spark.systems.interface import Split

SEEDS = st.integers(0, 10**6)


def problem(seed, texts):
    """Frequent and rare features, writers of any size on three prompts, unequal weights, and two copies."""
    random, rows = np.random.default_rng(seed), np.arange(texts)
    features = normalize(random.random((texts, 300)) < np.geomspace(0.005, 0.6, 300)).astype(np.float32)
    features[1] = features[0]
    writers = np.unique(np.append(rows[:12], random.integers(texts, size=texts - 12)), return_inverse=True)[1]
    splits = [Split("", rows, rows), *(Split("", rows[rows % 4 != n], rows[rows % 4 == n]) for n in range(2))]
    weights = random.uniform(0.2, 2, texts)[writers]
    return sparse.csr_matrix(features), Examples(writers % 3, writers, weights, 0.2, splits)


def refitted(features, examples, train, test):
    dense, wanted, weights = features.toarray().astype(float), examples.wanted[train], examples.weights[train]
    dual = np.linalg.solve(dense[train] @ dense[train].T + 1 + np.diag(examples.penalty / weights), wanted)
    return (dense[test] @ dense[train].T + 1) @ dual - np.average(wanted, axis=0, weights=weights)


def without_writer(examples, split, row):
    return split.train[examples.writers[split.train] != examples.writers[row]]


@settings(max_examples=15)
@given(SEEDS, st.integers(12, 40))
def test_leaving_out_a_writer_and_a_prompt_equals_a_real_refit(seed, texts):
    features, examples = problem(seed, texts)
    model, left_out = exact_ridge(features, examples)
    rows = np.arange(texts)
    assert model.scores(features) == pytest.approx(refitted(features, examples, rows, rows), abs=1e-4)
    for split, scores in zip(examples.splits, left_out, strict=True):
        refits = [
            refitted(features, examples, without_writer(examples, split, row), row) for row in split.test
        ]
        assert scores == pytest.approx(np.array(refits), abs=1e-4)


def test_the_kernel_is_whole_where_it_takes_several_blocks(monkeypatch):
    monkeypatch.setattr(learners, "_ROWS_AT_ONCE", 16)
    monkeypatch.setattr(learners, "_COLUMNS_AT_ONCE", 50)
    features, examples = problem(0, 100)
    model, rows = exact_ridge(features, examples)[0], np.arange(100)
    assert model.scores(features) == pytest.approx(refitted(features, examples, rows, rows), abs=1e-4)


def test_a_kernel_that_lapack_cannot_invert_gives_no_model():
    features, examples = problem(0, 20)
    with pytest.raises(np.linalg.LinAlgError, match="error code"):
        exact_ridge(features, replace(examples, penalty=-0.1))


@given(SEEDS, st.integers(20, 60))
def test_the_iterative_solver_comes_close_to_the_exact_one(seed, texts):
    features, examples = problem(seed, texts)
    is_tested = examples.writers % 4 == 0
    examples = replace(examples, splits=[Split("", np.flatnonzero(~is_tested), np.flatnonzero(is_tested))])
    (model, [left_out]), (exact, [exactly]) = (
        iterative_ridge(features, examples),
        exact_ridge(features, examples),
    )
    assert model.scores(features) == pytest.approx(exact.scores(features), abs=0.1)
    assert left_out == pytest.approx(exactly, abs=0.1)


def test_features_with_nothing_to_say_do_not_give_the_left_out_label_away():
    rows, same = np.arange(50), sparse.csr_matrix(np.full((50, 4), 0.5, dtype=np.float32))
    _, [left_out] = exact_ridge(same, Examples(rows % 2, rows, np.ones(50), 0.05, [Split("", rows, rows)]))
    assert np.abs(left_out).max() < 1e-4  # the others' mean is 0.01 away


@pytest.mark.parametrize("seed", range(2))
def test_naive_bayes_without_a_writer_is_close_to_a_real_refit(seed):
    """Only the total that the L1s' shares are parts of stays as it was."""
    features, examples = problem(seed, 120)
    for split, scores in zip(examples.splits, naive_bayes(features, examples)[1], strict=True):
        for row, own in zip(split.test[:3], scores, strict=False):
            train = without_writer(examples, split, row)
            fewer = Examples(examples.targets[train], examples.writers[train], examples.weights[train], 0, [])
            users = [len(set(fewer.writers[column > 0])) for column in features[train].toarray().T]
            shared = features[row].multiply(np.array(users) > 1).tocsr()
            assert own == pytest.approx(naive_bayes(features[train], fewer)[0].scores(shared)[0], abs=0.02)
