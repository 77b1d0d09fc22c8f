import numpy as np

from nli_spark.features.sparse.sentences import Essays
from nli_spark.systems.stacked.classifier import pooled_sentences

# Essays of three sentences, of two, and of none. The last label was not trained on.
ESSAYS = Essays({}, np.array([3, 2, 0]), np.ones(5), np.ones(5), np.ones((3, 4)))
PROBABILITIES = np.array([[0.6, 0.4, 0], [0.6, 0.4, 0], [0, 1, 0], [0.6, 0.4, 0], [0.1, 0.9, 0]])


def test_the_average_follows_the_one_sure_sentence():
    scores = pooled_sentences("average", PROBABILITIES, ESSAYS)
    np.testing.assert_allclose(np.exp(scores[:2]), [[0.4, 0.6, 0], [0.35, 0.65, 0]])
    assert np.isfinite(scores[2]).all()


def test_the_vote_follows_the_majority_and_the_average_breaks_a_tie():
    scores = pooled_sentences("vote", PROBABILITIES, ESSAYS)
    assert scores[:2].argmax(axis=1).tolist() == [0, 1]
    assert np.isneginf(scores[:2, 2]).all()
