from collections import Counter

import pytest

from nli_spark.cli import read_settings
from nli_spark.errors import InputError, SettingsError

SIZES = {"Spanish": 2, "spanish": 1, "French": 2, "English": 4, "Thai": 1, "Other": 2, "not reported": 1}


@pytest.fixture
def table(write):
    return write({"a.csv": "l1,text\n" + "".join(f"{l1},words\n" * size for l1, size in SIZES.items())})


def sizes(rows):
    return Counter(row["l1"] for row in rows)


def test_families_are_merged_before_small_l1s_are_left_out(table, staged, details):
    given = {"rename_l1s": ["SPANISH=Romance", "French=Romance"], "drop_l1s": ["other"], "min_essays": 4}
    assert sizes(staged(table, **given)) == {"Romance": 5, "English": 4}
    assert details(table, **given)["left_out"] == {
        "their L1 is left out by the settings": 2,
        "their L1 has fewer than 4 essays": 2,
    }


def test_native_against_non_native(table, staged, details):
    given = {"rename_l1s": {"English": "native", "*": "non-native"}}
    assert "Other (2), not reported (1)" in details(table, **given)["warnings"][0]
    given["drop_l1s"] = ["Other", "Not reported"]
    assert sizes(staged(table, **given)) == {"native": 4, "non-native": 6}
    assert details(table, **given)["warnings"] == []


def test_l1s_are_kept_by_their_old_name_or_their_new(table, staged):
    renames = {"Spanish": "French", "Thai": "Tai"}
    assert sizes(staged(table, rename_l1s=renames, keep_l1s=["French", "Thai"])) == {"French": 5, "Tai": 1}


def test_two_names_can_be_swapped(table, staged):
    found = sizes(staged(table, rename_l1s={"Thai": "English", "English": "Thai"}))
    assert (found["Thai"], found["English"]) == (4, 1)


def test_placeholders_get_a_warning_in_every_job_unless_they_are_named(table, details, caplog):
    details(table), details(table)
    assert caplog.text.count("look like placeholders, and are taken as L1s: Other (2), not reported (1)") == 2
    assert details(table, keep_l1s=["Other", "English"])["warnings"] == []


def test_a_name_that_no_essay_has_is_told_but_not_of_a_test_corpus(table, details):
    given = {"keep_l1s": ["English"], "drop_l1s": ["Tai"], "rename_l1s": {"Frensh": "Romance"}}
    assert details(table, **given)["warnings"] == [
        "essays.drop_l1s names 'Tai', which no essay has.",
        "essays.rename_l1s names 'Frensh', which no essay has.",
    ]
    found = details(table, to_test=True, min_essays=9, **given | {"keep_l1s": ["English", "Urdu"]})
    assert (found["essays"], found["warnings"]) == (4, [])


def test_essays_without_an_l1_are_left_out_on_request(write, details):
    table = write({"a.csv": "l1,text\nThai,a\n,b\nN/A,c\n"})
    with pytest.raises(InputError, match="--drop-l1s NA"):
        details(table)
    assert details(table, drop_l1s=["NA"])["left_out"] == {"they have no L1": 2}


def test_the_flags_give_these_settings():
    flags = ["--essays", "a", "--out", "b", "--drop-l1s", "Other", "not reported", "--min-essays", "5"]
    essays = read_settings("evaluate", [*flags, "--rename-l1s", "Eng.=native", "*=non-native"]).essays
    assert (essays.drop_l1s, essays.min_essays) == (("Other", "not reported"), 5)
    assert essays.rename_l1s == {"Eng.": "native", "*": "non-native"}
    with pytest.raises(SettingsError, match="NAME=VALUE"):
        read_settings("evaluate", [*flags, "--rename-l1s", "Spanish"])
