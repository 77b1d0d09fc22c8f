import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.tfidf import TfidfWeighting
from tests.invented import invented_essays


def test_weights_are_those_of_scikit_learn_fitted_on_the_training_texts():
    texts = [*invented_essays(each=5)["text"], "", "???"]
    reference = TfidfVectorizer(
        analyzer="char", lowercase=False, ngram_range=(1, 4), min_df=2, sublinear_tf=True
    )
    expected = reference.fit(texts[:10]).transform(texts)
    counts = TextNgrams("characters", 4, lowercase=False).count(texts)
    found = TfidfWeighting.fit(counts.take(np.arange(10)), min_df=2).transform(counts)
    assert found.shape == expected.shape
    # The columns are in another order, which products of rows do not show.
    np.testing.assert_allclose((found @ found.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)
