from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from nli_spark.systems import linear
from nli_spark.systems.linear import fit_svm, in_parallel, solve_ridges

fit = partial(fit_svm, cost=1, seed=0, tolerance=0.1)


@pytest.mark.parametrize("present", [[2], [1, 3], [0, 1, 3]])
def test_trained_labels_are_learned_and_others_are_impossible(present):
    targets = np.repeat(present, 5)
    features = sparse.csr_matrix(np.eye(4, dtype=np.float32)[targets])
    scores = fit(features, targets, 4).scores(features)
    np.testing.assert_array_equal(scores.argmax(axis=1), targets)
    assert np.isfinite(scores[:, present]).all()
    assert np.isneginf(np.delete(scores, present, axis=1)).all()


def test_with_no_features_all_labels_tie():
    features = sparse.csr_matrix((4, 0), dtype=np.float32)
    assert not fit(features, np.array([0, 0, 0, 1]), 2).scores(features).any()


@pytest.mark.parametrize(("weight", "winner"), [(1, 1), (0.01, 0)])
def test_a_class_wins_by_its_weights_and_not_by_its_size(weight, winner):
    # The feature is in 4 of the 40 texts of label 0, and in both texts of label 1.
    targets = np.repeat([0, 1], [40, 2])
    features = sparse.csr_matrix((np.arange(42) >= 36)[:, None], dtype=np.float32)
    model = fit(features, targets, 2, weights=np.where(targets, weight, 1))
    assert model.scores(features)[-1].argmax() == winner


@pytest.mark.parametrize("seed", range(8))
def test_ridges_side_by_side_are_those_of_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(linear, "RIDGE_TOLERANCE", 1e-4)
    random = np.random.default_rng(seed)
    texts, labels = random.integers(6, 60), random.integers(2, 9)
    features = random.normal(size=(texts, random.integers(2, 90))).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    wanted = np.eye(labels)[random.integers(labels, size=texts)]
    weights = 10 ** random.uniform(-6, 1, (3, texts)) * (random.random((3, texts)) < 0.8)
    weights[:, :3] = 1
    with np.errstate(divide="ignore"):
        found = solve_ridges(lambda columns: features @ (features.T @ columns), wanted, 0.5 / weights)
    for own_weights, dual, scores, intercepts in zip(weights, *found, strict=True):
        expected = Ridge(alpha=0.5).fit(features, wanted, own_weights).predict(features)
        np.testing.assert_allclose(scores, expected, atol=2e-3)
        np.testing.assert_allclose(features @ (features.T @ dual) + intercepts, expected, atol=2e-3)


def test_a_ridge_of_one_label_is_solved_at_once(caplog):
    _, scores, _ = solve_ridges(lambda columns: columns, np.eye(2)[[0] * 7], np.full((1, 7), 0.3))
    np.testing.assert_allclose(scores[0], [[1, 0]] * 7, atol=1e-5)
    assert not caplog.text


@pytest.mark.integration
def test_processes_give_the_very_models_of_one_process():
    features = sparse.random(200, 50, density=0.2, format="csr", random_state=0)
    tasks = list(np.random.default_rng(0).integers(3, size=(4, 200)))
    learn = partial(fit, features, labels=3)
    for one, other in zip(in_parallel(learn, tasks, 0), in_parallel(learn, tasks, 10**9), strict=True):
        np.testing.assert_array_equal(one.weights, other.weights)
