import numpy as np
import pyarrow as pa
import pytest

from nli_spark.features.streams import Family
from nli_spark.features.terms import Contributions, Question, Terms, token_spans


def test_a_stretch_is_shared_by_the_words_that_it_touches():
    text = " ab cd, e "
    stretches = {(3, 7): 6, (1, 4): 1, (7, 8): 10, (9, 10): 100, (0, 1): 1000}
    starts, ends = np.array(list(stretches)).T
    assert Terms(starts, ends, np.array(list(stretches.values()))).by_word(text).tolist() == [1001, 3, 3, 110]


@pytest.mark.parametrize(
    ("family", "positions", "expected"),
    [
        (Family("tokens", 3, True), 6, [1 + 1 / 3, 1 / 3, 1 / 3, 2, 2]),
        (Family("characters", 6, True), 12, [3 + 4 / 3, 4 / 3, 4 / 3, 2, 3]),
    ],
)
def test_each_position_of_a_stream_goes_to_its_token(family, positions, expected):
    text, sentences = "Don't!\nGo", [["Do", "n't", "!"], ["Go"]]
    question = Question(pa.record_batch({"text": [text], "tokens": [sentences]}), {}, 0, 1)
    found = Contributions()
    found.add_symbols(question, family, np.ones(positions), centre=0)
    [terms] = found.in_text.values()
    assert terms.by_word(text) == pytest.approx(expected)


def test_a_token_that_the_text_does_not_spell_has_an_empty_span():
    starts, ends = token_spans("zum  Haus", ["zu", "dem", "Haus"])
    assert list(zip(starts, ends, strict=True)) == [(0, 2), (2, 2), (5, 9)]
