import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from nli_spark.systems.stacked import solver

PEERS = {
    "logistic": LogisticRegression(solver="liblinear", tol=1e-8),
    "squared-hinge": LinearSVC(dual=False, tol=1e-8),
}


@pytest.mark.parametrize("loss", PEERS)
@pytest.mark.parametrize("labels", [2, 19])
def test_it_finds_liblinears_weights(loss, labels, monkeypatch):
    monkeypatch.setattr(solver, "TOLERANCE", 1e-4)
    random = np.random.default_rng(labels)
    features = sparse.random(60, 40, 0.2, format="csr", dtype=np.float32, random_state=random)
    targets, costs = np.arange(60) % labels + 1, random.uniform(0.01, 5, 60)
    model = solver.fit_linear(features, targets, labels + 1, costs, loss=loss, seed=0)
    assert model.intercepts[0] == -np.inf
    for label in range(1, labels + 1):
        peer = PEERS[loss].fit(features, targets == label, sample_weight=costs)
        assert model.scores(features)[:, label] == pytest.approx(peer.decision_function(features), abs=5e-3)
