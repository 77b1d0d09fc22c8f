from functools import partial

import numpy as np
import pytest
from scipy import sparse

from nli_spark.systems.linear.fitting import fit_logistic, fit_svm, in_parallel, with_frequent_columns_first

FITS = [partial(fit_svm, cost=1, seed=0, tolerance=0.1), partial(fit_logistic, cost=1, seed=0, passes=50)]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("present", [[2], [1, 3], [0, 1, 3]])
def test_trained_labels_are_learned_and_others_are_impossible(fit, present):
    targets = np.repeat(present, 5)
    features = sparse.csr_matrix(np.eye(4, dtype=np.float32)[targets])
    scores = fit(features, targets, 4).scores(features)
    np.testing.assert_array_equal(scores.argmax(axis=1), targets)
    assert np.isfinite(scores[:, present]).all()
    assert np.isneginf(np.delete(scores, present, axis=1)).all()


@pytest.mark.parametrize("fit", FITS)
def test_with_no_features_all_labels_tie(fit):
    features = sparse.csr_matrix((4, 0), dtype=np.float32)
    assert not fit(features, np.array([0, 0, 0, 1]), 2).scores(features).any()


@pytest.mark.parametrize("fit", FITS)
def test_a_large_class_does_not_win_by_its_size(fit):
    # The feature is in 4 of the 40 texts of label 0, and in both texts of label 1.
    targets = np.repeat([0, 1], [40, 2])
    features = sparse.csr_matrix((np.arange(42) >= 36)[:, None], dtype=np.float32)
    assert fit(features, targets, 2).scores(features)[-1].argmax() == 1


@pytest.mark.parametrize("fit", FITS)
def test_the_order_of_columns_does_not_change_the_model(fit):
    features = sparse.random(60, 20, density=0.2, format="csr", dtype=np.float32, random_state=0)
    learn = partial(fit, targets=np.arange(60) % 3, labels=3)
    reordered = with_frequent_columns_first(learn, features.copy())
    np.testing.assert_allclose(reordered.weights, learn(features).weights, atol=1e-5)


@pytest.mark.integration
def test_processes_give_the_very_models_of_one_process():
    features = sparse.random(200, 50, density=0.2, format="csr", random_state=0)
    tasks = list(np.random.default_rng(0).integers(3, size=(4, 200)))
    fit = partial(fit_svm, features, labels=3, cost=1, seed=0, tolerance=0.1)
    for one, other in zip(in_parallel(fit, tasks, 0), in_parallel(fit, tasks, 10**9), strict=True):
        np.testing.assert_array_equal(one.weights, other.weights)
