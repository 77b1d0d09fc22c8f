from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from nli_spark.features.sparse.text import TextNgrams

WORDS, CHARACTERS = TextNgrams("words", 2, lowercase=True), TextNgrams("characters", 3, lowercase=False)
ANALYZERS = {
    WORDS: CountVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2)).build_analyzer(),
    CHARACTERS: CountVectorizer(analyzer="char", lowercase=False, ngram_range=(1, 3)).build_analyzer(),
}
texts = st.lists(st.text("aAbß_1 \n\v\xa0\0.<😀", max_size=30), min_size=1, max_size=5)


@pytest.mark.parametrize("kind", ANALYZERS)
@given(texts=texts)
def test_counts_are_those_of_scikit_learn(kind, texts):
    expected = [Counter(ANALYZERS[kind](text)) for text in texts]
    columns = sorted([counts[ngram] for counts in expected] for ngram in set().union(*expected))
    assert sorted(kind.count(texts).matrix.toarray().T.tolist()) == columns


@pytest.mark.parametrize("kind", ANALYZERS)
@given(texts=texts)
def test_occurrences_are_what_is_counted(kind, texts):
    counts, found = kind.count(texts[:1]), kind.occurrences(texts[0])
    assert Counter(found.keys.tolist()) == dict(zip(counts.keys.tolist(), counts.matrix.data, strict=True))


def test_occurrences_point_at_the_text_as_written():
    text = "İzmir  is,big"
    found = WORDS.occurrences(text)
    spans = [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]
    assert spans == ["İzmir", "İzmir  is", "is", "is,", ",", ",big", "big"]


def test_the_order_of_words_matters():
    assert len(np.intersect1d(WORDS.count(["ab ba"]).keys, WORDS.count(["ba ab"]).keys)) == 2
