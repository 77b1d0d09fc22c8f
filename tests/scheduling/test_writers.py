"""writers/ has one answer for each author, from their current texts."""

import pandas as pd
import pytest

from tests.processes import CHECKOUT
from tests.scheduling.inboxes import SAMPLE, TEXT_OF, put

GERMAN = SAMPLE.query("l1 == 'German'")["text"].tolist()


def table(*rows):
    return pd.DataFrame(rows, columns=["id", "author", "text"]).to_csv(index=False)


def writers(out):
    return pd.read_parquet(out / "writers").set_index("author")


def answers(out):
    return {row.Index: (row.predicted, row.texts) for row in writers(out).itertuples()}


@pytest.fixture
def scored(predict, inbox, export):
    put(inbox / "1.csv", table((1, "ana", GERMAN[0]), (2, "ben", TEXT_OF["Russian"]), (3, "", GERMAN[1])))
    predict()
    put(inbox / "2.csv", table((4, "ana", GERMAN[2]), (5, "ANA", TEXT_OF["Spanish"])))
    predict("--csv", export)


def test_a_writers_texts_are_pooled_over_runs_as_in_one(scored, predict, out, export, tmp_path):
    assert answers(out) == {"ana": ("German", 3), "ben": ("Russian", 1)}
    for stored in pd.read_parquet(out / "predictions"), pd.read_csv(export):
        assert stored["author"].fillna("").tolist() == ["ana", "ben", "", "ana", "ANA"]
    predict("--out", tmp_path / "at once")
    assert writers(tmp_path / "at once")["probability"].tolist() == pytest.approx(
        writers(out)["probability"].tolist()
    )


def test_a_revised_text_counts_once_and_one_that_has_left_still_counts(scored, predict, inbox, out):
    (inbox / "2.csv").unlink()
    put(inbox / "1.csv", table((1, "cy", GERMAN[0]), (2, "ben", TEXT_OF["Japanese"])))
    predict()
    assert writers(out)["texts"].to_dict() == {"ana": 2, "ben": 1, "cy": 1}
    assert answers(out)["ben"] == ("Japanese", 1)


def test_a_writers_answer_is_of_one_model(scored, predict, inbox, out):
    (inbox / "1.csv").unlink()
    predict("--model", CHECKOUT / "tests/fixtures/format-1/tfidf")
    assert writers(out)["texts"].to_dict() == {"ana": 2, "ben": 1}
    assert writers(out)["model"].nunique() == 2


def test_forget_updates_the_answer_and_removes_a_writer_with_no_text_left(scored, run, out):
    run("forget", "--out", out, "--ids", "1", "2", "4")
    assert answers(out) == {"ANA": ("Spanish", 1)}
    run("forget", "--out", out, "--ids", "5")
    assert writers(out).empty
    assert not any(
        "ana" in pd.read_parquet(file).get("author", pd.Series()).tolist() for file in out.rglob("*.parquet")
    )


def test_with_no_author_there_is_no_table(predict, inbox, out):
    put(inbox / "a.txt", TEXT_OF["German"])
    predict()
    assert not (out / "writers").exists()
