import numpy as np

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import DenseScale, NgramScale

LETTERS = TextNgrams("characters", 1, lowercase=False)


def test_ngrams_are_kept_and_scaled_by_the_training_texts():
    tokens = np.array([4, 4])
    scale, training = NgramScale.fit_transform(LETTERS.count(["aab", "ab"]), tokens, "frequency", min_count=3)
    np.testing.assert_allclose(training.toarray(), [[1], [0.5]])
    new = scale.transform(LETTERS.count(["aaabbb", "abz"]), np.array([4, 8]), "frequency")
    np.testing.assert_allclose(new.toarray(), [[1], [0.25]])


def test_dense_values_are_clipped_and_a_constant_has_no_effect():
    scale = DenseScale.fit(np.array([[2.0, 7], [6, 7]]))
    scaled = scale.transform(np.array([[1.0, 0], [3, 7], [9, 9]]))
    np.testing.assert_allclose(scaled.toarray(), [[0, 0], [0.25, 0], [1, 0]])
