import numpy as np
import pytest

from nli_spark.features.layout import LayoutNgrams

CHARACTERS = LayoutNgrams("characters", 3, lowercase=False, layout=True)


def keys(text):
    return CHARACTERS.occurrences(text).keys.tolist()


@pytest.mark.parametrize("saved", ["Hi,\nyou\ttwo\n", "\n Hi, \n\n\tyou  two "])
def test_only_the_presence_of_a_line_break_counts(saved):
    assert keys(saved) == keys("Hi,\nyou two") != keys("Hi, you two")


def test_a_text_counts_the_same_among_others_as_alone():
    texts = ["a b\n", "", " \n", "\nb\nc ", "d"]
    counts = CHARACTERS.count(texts)
    for text, row in zip(texts, counts.matrix, strict=True):
        assert np.repeat(counts.keys[row.indices], row.data.astype(int)).tolist() == sorted(keys(text))
