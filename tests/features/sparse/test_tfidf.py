import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from tests.invented import invented_essays


def test_weights_are_those_of_scikit_learn_fitted_on_the_training_texts():
    texts = [*invented_essays(each=5)["text"], "", "???"]
    reference = TfidfVectorizer(
        analyzer="char", lowercase=False, ngram_range=(1, 4), min_df=2, sublinear_tf=True
    )
    expected = reference.fit(texts[:10]).transform(texts)
    counts = TextNgrams("characters", 4, lowercase=False).count(texts)
    found = Tfidf.fit(counts.keys, counts.take(np.arange(10)).users(), 10, min_users=2).transform(counts)
    assert found.shape == expected.shape
    # The columns are in another order, which products of rows do not show.
    np.testing.assert_allclose((found @ found.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("damping", "twice"), [("presence", 1), ("log", 1 + np.log(2)), ("root", np.sqrt(2))]
)
def test_values_worked_out_by_hand(damping, twice):
    counts = TextNgrams("words", 1, lowercase=True).count(["a b b", "b c", "a c", "a", "a b c c", ""])
    # The second and third texts are one writer's, so "a" has three writers, "b" two and "c" one.
    tfidf = Tfidf.of_writers(counts.take(np.arange(4)), np.array([0, 1, 1, 2]), damping)
    features = tfidf.transform(counts).toarray()

    of_b, of_c = 1 + np.log(4 / 3), 1 + np.log(4 / 2)
    assert sorted(features[0]) == pytest.approx(np.array([1, twice * of_b]) / np.hypot(1, twice * of_b))
    assert sorted(features[4]) == pytest.approx(np.array([1, of_b]) / np.linalg.norm([1, of_b, twice * of_c]))
    assert not features[5].any()
