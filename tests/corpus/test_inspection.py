import json

import pytest

from nli_spark.errors import InputError

UNTIDY = """id,l1,author,prompt,split,text
1,German,ann,P1,train,One two three.
2,german,ann,P2,test,Confidential words
3,Germann,bo,P1,train,"ONE, two three"
4,Thai,bo,P1,train,
4,Thai,cy,P2,test,你好 five
6,,cy,P2,test,six
7,Thai,cy,P2,test,spills, over
"""


@pytest.fixture
def inspect_table(write, inspect):
    return lambda content, *flags: inspect(write({"a.csv": content}) / "a.csv", *flags)


def test_texts_and_words_are_counted_by_label(inspect_table):
    found, _ = inspect_table(UNTIDY)
    assert (found["texts"], found["words"], found["authors"]) == (6, 12, 3)
    totals = {name: {t["value"]: (t["texts"], t["words"]) for t in by} for name, by in found["by"].items()}
    assert totals == {
        "l1": {"German": (2, 5), "Thai": (2, 3), "Germann": (1, 3), None: (1, 1)},
        "prompt": {"P1": (3, 6), "P2": (3, 6)},
        "split": {"train": (3, 6), "test": (3, 6)},
    }


def test_every_fault_is_found_in_one_pass(inspect_table):
    found, text = inspect_table(UNTIDY, "--min-essays", 2)
    assert found["empty"] == ["4"]
    assert found["duplicate_texts"] == found["duplicate_texts_across_l1s"] == [["1", "3"]]
    assert found["duplicate_ids"] == [["a.csv, row 5", "a.csv, row 6"]]
    assert found["merged_labels"] == [["German", "german"]]
    assert found["similar_labels"] == [["German", "Germann"]]
    assert found["authors_in_several"] == {"l1": ["bo"], "split": ["ann"], "fold": []}
    assert found["l1s_left_out"] == ["Germann"]
    assert [problem["place"] for problem in found["problems"]] == ["a.csv, row 7", "a.csv, row 8"]
    assert "Near-identical labels, kept apart: 1\n  German | Germann" in text
    assert "confidential" not in (text + json.dumps(found, allow_nan=False)).lower()


def test_unlabelled_texts_are_no_fault(inspect_table):
    found, text = inspect_table("text\none\n")
    assert (found["by"], found["problems"]) == ({}, [])
    assert "can be scored but not trained on" in text


def test_a_corpus_with_nothing_readable_is_an_error(inspect_table):
    with pytest.raises(InputError, match=r"a\.csv: it has no column 'text' among 'essay'"):
        inspect_table("essay\none\n")


def test_similar_labels_are_slips_and_abbreviations_but_not_numbered_ones(inspect_table):
    labels = ["Portuguese", "Portugese", "Spa", "Spanish", "Danish", "Türkçe", "Turkce", "task 1", "task 11"]
    found, _ = inspect_table("l1,text\n" + "".join(f"{label},words\n" for label in labels))
    assert found["similar_labels"] == [["Portugese", "Portuguese"], ["Spa", "Spanish"], ["Turkce", "Türkçe"]]


def test_the_job_describes_the_sample(inspect):
    found, text = inspect("sample:essays.csv")
    assert "72 texts by 60 authors" in text
    assert [total["texts"] for total in found["by"]["l1"]] == [18] * 4
    assert not any(found[name] for name in ("empty", "duplicate_texts", "similar_labels", "problems"))


def table_of(writers, extra=""):
    """Two essays by each writer, on two prompts."""
    rows = [
        f"{l1},{l1}{writer},{prompt},{l1} {writer} on {prompt}\n"
        for l1, count in writers.items()
        for writer in range(count)
        for prompt in ("town", "food")
    ]
    return "l1,author,prompt,text\n" + "".join(rows) + extra


def test_an_l1_with_too_few_writers_is_foreseen_and_the_remedy_works(inspect_table):
    table = table_of({"Thai": 3, "Urdu": 4, "Dutch": 2})
    assert "too few essays for Dutch (2)" in inspect_table(table)[1]
    found, text = inspect_table(table, "--drop-l1s", "dutch")
    assert (found["obstacles"], found["l1s_left_out"]) == ([], ["Dutch"])
    assert "4 essays are left out" in text
    assert "Nothing stops training or evaluation, on 14 texts" in text


def test_l1s_are_shown_by_prompt(inspect_table):
    found, text = inspect_table(table_of({"Thai": 3, "Urdu": 4}, extra="Thai,Thai0,sport,More\n"))
    assert found["l1_by_prompt"]["town"] == {"Thai": 3, "Urdu": 4}
    assert "L1 by prompt  Urdu  Thai\n" in text
    assert "sport            0     1\n" in text


def test_repeated_ids_and_an_l1_that_only_the_test_split_has_are_foreseen(inspect_table):
    rows = [f"{n},{l1},train,{l1} {n}\n" for n, l1 in enumerate(["Thai"] * 3 + ["Urdu"] * 3)]
    table = "id,l1,split,text\n" + "".join(rows)

    def obstacles(content):
        found, _ = inspect_table(content)
        return found["obstacles"]

    assert obstacles(table) == []
    assert "its id '0' is also that of" in obstacles(table + "0,Thai,train,again\n")[0]
    assert "Without its test split" in obstacles(table.replace("5,Urdu,train", "5,Urdu,test"))[0]
