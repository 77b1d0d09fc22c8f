import numpy as np
import pytest

from nli_spark.explain.misspellings import corrections, edit_between
from nli_spark.features.tokens import GeneralText


@pytest.mark.parametrize(
    ("right", "written", "described"),
    [
        ("receive", "recieve", "“ie” for “ei”"),
        ("della", "dela", "“l” for “ll”"),
        ("until", "untill", "“ll” for “l”"),
        ("perché", "perchè", "“è” for “é”"),
        ("government", "goverment", "“n” left out"),
        ("special", "especial", "“e” added"),
    ],
)
def test_an_edit_is_named_by_its_letters(right, written, described):
    assert str(edit_between(right, written)) == described


def test_with_no_background_inflections_and_short_words_are_not_taken_for_misspellings():
    common = dict.fromkeys(["government", "después", "until", "parlato", "house", "bajo", "students"], 50)
    rare = dict.fromkeys(["goverment", "despues", "untill", "parlano", "horse", "bajó", "student"], 6)
    assert corrections(common | rare, None) == {
        "goverment": "government",
        "despues": "después",
        "untill": "until",
    }


def test_a_background_clears_rare_words_and_finds_a_misspelling_that_most_writers_share():
    words = ["house", "horse", "which", "dinner", "diner"]
    general = GeneralText(words, np.full(5, 0.2), np.empty((3, 0), np.int32), np.empty(0))
    essays = {"house": 50, "horse": 1, "dinner": 50, "diner": 1, "wich": 40, "horses": 1}
    assert corrections(essays, general) == {"wich": "which"}
