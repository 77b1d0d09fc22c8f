import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.features.streams import stream, wanted_families
from nli_spark.lm.symbols import escape_token, unescape
from nli_spark.settings.systems import CrossEntropySettings

WORDS = pa.list_(pa.list_(pa.string()))


def symbols(texts, name, lowercase=True):
    column = pa.array(texts, WORDS) if isinstance(texts, list) else texts
    batch = pa.record_batch({"tokens": column, "tags": column})
    [family] = wanted_families(CrossEntropySettings(families=[name], lowercase=lowercase))
    return stream(batch, family).to_pylist()


@pytest.mark.parametrize(
    ("name", "lowercase", "expected"),
    [
        ("tokens:3", True, ["über", "größe"]),
        ("tokens:3", False, ["Über", "Größe"]),
        ("suffixes2:3", True, ["er", "ße"]),
        ("suffixes4:3", True, ["über", "röße"]),
        ("suffixes6:3", False, ["Über", "Größe"]),
        ("tags:3", True, ["Über", "Größe"]),
        ("characters:6", True, [*"über", escape_token(" "), *"größe"]),
    ],
)
def test_each_family_reads_its_symbols(name, lowercase, expected):
    assert symbols([[["Über", "Größe"]]], name, lowercase) == [[expected]]


@pytest.mark.parametrize("name", ["characters:6", "tokens:3", "suffixes4:3"])
def test_texts_without_words_keep_their_rows(name):
    assert symbols([[], None, [["a"]], []], name) == [[], [], [["a"]], []]
    assert symbols([[]], name) == [[]]
    assert symbols([], name) == []


def test_a_symbol_that_only_lower_casing_or_cutting_makes_special_is_escaped():
    assert symbols([[["<S>"]]], "tokens:3") == [[[escape_token("<s>")]]]
    assert symbols([[["x</s>"]]], "suffixes4:3") == [[[escape_token("</s>")]]]


@given(st.lists(st.lists(st.lists(st.text(min_size=1), min_size=1, max_size=4), max_size=3), max_size=4))
def test_characters_spell_out_the_sentences_of_any_slice(texts):
    found = symbols(pa.array(texts, WORDS)[1:], "characters:6", lowercase=False)
    assert [[list(map(unescape, sentence)) for sentence in text] for text in found] == [
        [list(" ".join(sentence)) for sentence in text] for text in texts[1:]
    ]
