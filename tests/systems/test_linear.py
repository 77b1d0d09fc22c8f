import numpy as np
import pytest
from sklearn.linear_model import Ridge

from nli_spark.systems import linear
from nli_spark.systems.linear import solve_ridges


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
    found = solve_ridges(lambda columns: features @ (features.T @ columns), wanted, weights, 0.5)
    for own_weights, dual, scores, intercepts in zip(weights, *found, strict=True):
        expected = Ridge(alpha=0.5).fit(features, wanted, own_weights).predict(features)
        np.testing.assert_allclose(scores, expected, atol=2e-3)
        np.testing.assert_allclose(features @ (features.T @ dual) + intercepts, expected, atol=2e-3)


def test_a_ridge_of_one_label_is_solved_at_once(caplog):
    _, scores, _ = solve_ridges(lambda columns: columns, np.eye(2)[[0] * 7], np.ones((1, 7)), 0.3)
    np.testing.assert_allclose(scores[0], [[1, 0]] * 7, atol=1e-5)
    assert not caplog.text


def test_the_order_of_the_shards_sums_changes_the_scores_only_by_rounding():
    random = np.random.default_rng(0)
    # As with text, the rows have much in common, and a few topics stand out from the rest.
    topics = random.normal(size=(800, 12)) * np.geomspace(0.5, 0.1, 12) @ random.normal(size=(12, 600))
    features = (2 + topics + random.normal(size=(800, 600))).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    wanted = np.eye(4)[random.integers(4, size=800)]

    def scores(shards):
        def kernel_times(columns):
            return sum(shard @ (shard.T @ columns) for shard in np.hsplit(features, shards))

        return solve_ridges(kernel_times, wanted, np.ones((1, 800)), 0.2)[1]

    np.testing.assert_allclose(scores(2), scores(5), atol=1e-4)
