from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from nli_spark.corpus.words import lower_case_words
from nli_spark.features.sparse.text import TextNgrams

WORDS, CHARACTERS = TextNgrams("words", 2, lowercase=True), TextNgrams("characters", 3, lowercase=False)
ANALYZERS = {
    WORDS: CountVectorizer(token_pattern=r"[^\W_]+|\S", ngram_range=(1, 2)).build_analyzer(),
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


LAYOUT = TextNgrams("characters", 3, lowercase=False, layout=True)


def keys(text):
    return LAYOUT.occurrences(text).keys.tolist()


@pytest.mark.parametrize("saved", ["Hi,\nyou\ttwo\n", "\n Hi, \n\n\tyou  two "])
def test_only_the_presence_of_a_line_break_counts(saved):
    assert keys(saved) == keys("Hi,\nyou two") != keys("Hi, you two")


def test_a_text_counts_the_same_among_others_as_alone():
    texts = ["a b\n", "", " \n", "\nb\nc ", "d"]
    counts = LAYOUT.count(texts)
    for text, row in zip(texts, counts.matrix, strict=True):
        assert np.repeat(counts.keys[row.indices], row.data.astype(int)).tolist() == sorted(keys(text))


@pytest.mark.parametrize("text", ["हिन्दी भाषा में", "كَتَبَ الدرس", "snake 12b"])
def test_a_word_is_the_same_here_as_in_lengths_and_familiarity(text):
    found = TextNgrams("words", 1, lowercase=True).occurrences(text)
    assert [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)] == lower_case_words(
        text
    )


def test_a_stored_model_keeps_the_words_that_it_was_trained_with():
    stored = TextNgrams.stored({"unit": "words", "order": 1, "lowercase": True})
    assert len(stored.occurrences("हिन्दी a_b").keys) == 6 + 1
    assert len(TextNgrams.stored(vars(TextNgrams("words", 1, True))).occurrences("हिन्दी a_b").keys) == 1 + 3


def test_a_script_without_spaces_has_real_words_in_new_models_only():
    text = "ok我们喜欢学习。ภาษาไทย"

    def words(**version):
        kind = TextNgrams("words", 1, lowercase=True, **version)
        found = kind.occurrences(text)
        np.testing.assert_array_equal(kind.count(["", text]).keys, np.unique(found.keys))
        return [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]

    assert words() == ["ok", "我们", "喜欢", "学习", "。", "ภาษา", "ไทย"]
    assert words(words_version=2)[:3] == ["ok", "我", "们"]
