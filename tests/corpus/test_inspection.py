import json

import pytest

from nli_spark.corpus.inspection import inspect_corpus
from nli_spark.corpus.labels import similar_labels
from nli_spark.errors import InputError
from nli_spark.report.inspection import inspection_text
from nli_spark.settings import EssaySettings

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
def inspect(tmp_path):
    def inspect_table(content, **settings):
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        return inspect_corpus(EssaySettings(path=str(tmp_path / "a.csv"), **settings))

    return inspect_table


def test_texts_and_words_are_counted_by_label(inspect):
    found = inspect(UNTIDY)
    assert (found["texts"], found["words"], found["authors"]) == (6, 12, 3)
    totals = {name: {t["value"]: (t["texts"], t["words"]) for t in by} for name, by in found["by"].items()}
    assert totals == {
        "l1": {"German": (2, 5), "Thai": (2, 3), "Germann": (1, 3), None: (1, 1)},
        "prompt": {"P1": (3, 6), "P2": (3, 6)},
        "split": {"train": (3, 6), "test": (3, 6)},
    }


def test_every_fault_is_found_in_one_pass(inspect):
    found = inspect(UNTIDY, min_essays=2)
    assert found["empty"] == ["4"]
    assert found["duplicate_texts"] == found["duplicate_texts_across_l1s"] == [["1", "3"]]
    assert found["duplicate_ids"] == [["a.csv, row 5", "a.csv, row 6"]]
    assert found["merged_labels"] == [["German", "german"]]
    assert found["similar_labels"] == [["German", "Germann"]]
    assert found["authors_in_several"] == {"l1": ["bo"], "split": ["ann"], "fold": []}
    assert found["l1s_left_out"] == ["Germann"]
    assert [problem["place"] for problem in found["problems"]] == ["a.csv, row 7", "a.csv, row 8"]
    text = inspection_text(found)
    assert "Near-identical labels, kept apart: 1\n  German | Germann" in text
    assert "confidential" not in (text + json.dumps(found, allow_nan=False)).lower()


def test_unlabelled_texts_are_no_fault(inspect):
    found = inspect("text\none\n")
    assert (found["by"], found["problems"]) == ({}, [])
    assert "can be scored but not trained on" in inspection_text(found)


def test_a_corpus_with_nothing_readable_is_an_error(inspect):
    with pytest.raises(InputError, match=r"a\.csv: it has no column 'text' among 'essay'"):
        inspect("essay\none\n")


def test_similar_labels_are_slips_and_abbreviations_but_not_numbered_ones():
    labels = ["Portuguese", "Portugese", "Spa", "Spanish", "Danish", "Türkçe", "Turkce", "task 1", "task 11"]
    assert similar_labels(labels) == [["Portugese", "Portuguese"], ["Spa", "Spanish"], ["Turkce", "Türkçe"]]


def test_the_job_describes_the_sample(run, tmp_path, capsys):
    run("inspect", "--essays", "sample:essays.csv", "--out", tmp_path)
    assert "72 texts by 60 authors" in capsys.readouterr().out
    found = json.loads((tmp_path / "inspection.json").read_text())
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


def test_an_l1_with_too_few_writers_is_foreseen_and_the_remedy_works(inspect):
    table = table_of({"Thai": 3, "Urdu": 4, "Dutch": 2})
    assert "too few essays for Dutch (2)" in inspection_text(inspect(table))
    found = inspect(table, drop_l1s=["dutch"])
    assert (found["obstacles"], found["l1s_left_out"]) == ([], ["Dutch"])
    assert "4 essays are left out" in inspection_text(found)
    assert "Nothing stops training or evaluation, on 14 texts" in inspection_text(found)


def test_l1s_are_shown_by_prompt(inspect):
    found = inspect(table_of({"Thai": 3, "Urdu": 4}, extra="Thai,Thai0,sport,More\n"))
    assert found["l1_by_prompt"]["town"] == {"Thai": 3, "Urdu": 4}
    assert "L1 by prompt  Urdu  Thai\n" in inspection_text(found)
    assert "sport            0     1\n" in inspection_text(found)


def test_repeated_ids_and_an_l1_that_only_the_test_split_has_are_foreseen(inspect):
    rows = [f"{n},{l1},train,{l1} {n}\n" for n, l1 in enumerate(["Thai"] * 3 + ["Urdu"] * 3)]
    table = "id,l1,split,text\n" + "".join(rows)
    assert inspect(table)["obstacles"] == []
    assert "its id '0' is also that of" in inspect(table + "0,Thai,train,again\n")["obstacles"][0]
    assert "Without its test split" in inspect(table.replace("5,Urdu,train", "5,Urdu,test"))["obstacles"][0]
