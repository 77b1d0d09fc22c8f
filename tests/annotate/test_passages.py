import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from nli_spark.annotate.rules import MAX_PASSAGE_CHARACTERS, passages
from nli_spark.corpus.schema import normalised
from nli_spark.corpus.words import lower_case_words


def test_line_ends_and_accents_have_one_form():
    assert normalised(unicodedata.normalize("NFD", "é\r\nü\rñ")) == "é\nü\nñ"


def test_every_kind_of_space_parts_words():
    assert passages("a\0b\vc\xa0d\u200be\tf\u3000g\ufeff") == ["a b c d e f g"]


def test_wrapped_lines_are_joined_and_others_are_not():
    text = "A title\nThis line is\nwrapped.\n\nso is\nthis"
    assert passages(text) == ["A title", "This line is wrapped.", "so is this"]


def test_a_long_paragraph_is_cut_between_sentences():
    found = passages("This is one sentence. " * 1000)
    assert len(found) == 5
    assert all(passage.startswith("This") and passage.endswith("sentence.") for passage in found)


@given(st.lists(st.tuples(st.sampled_from(["a", " ", ". ", "B c", "\n"]), st.integers(1, 6000)), max_size=5))
def test_passages_are_bounded_and_lose_nothing(runs):
    text = "".join(piece * times for piece, times in runs)
    found = passages(text)
    assert all(0 < len(passage) <= MAX_PASSAGE_CHARACTERS and passage == passage.strip() for passage in found)
    assert "".join("".join(found).split()) == "".join(text.split())


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_has_the_words_that_it_has_beside_other_text(text):
    assert [*lower_case_words(text), "é"] == lower_case_words(f"{text} É")
