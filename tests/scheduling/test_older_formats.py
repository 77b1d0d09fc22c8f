"""Outputs of formats 1 and 2 open whole, and runs continue on them. Never write these fixtures again.

fixtures/format-2 was written by commit d5deea9 with the tfidf model of format 1, in three runs:
1. monday.csv with the ids 7 and 8, and maria.txt.
2. monday.csv has left. friday.csv has a new 7, +4915, an empty text and a second 7. latin.txt is no UTF-8.
3. maria.txt has changed. `inbox` is the input of this run.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.processes import CHECKOUT
from tests.scheduling.inboxes import TEXT_OF, put, summary

FORMAT_1 = CHECKOUT / "tests/fixtures/format-1"
FORMAT_2 = Path(__file__).parent / "fixtures/format-2"


@pytest.fixture
def predict_on_format_2(predict, inbox, out, export):
    shutil.copytree(FORMAT_2 / "inbox", inbox, dirs_exist_ok=True)
    shutil.copytree(FORMAT_2 / "scored", out)
    shutil.copy(FORMAT_2 / "scored.csv", export)
    return lambda: predict("--model", FORMAT_1 / "tfidf", "--csv", export)


def assert_starts_with(found, stored):
    pd.testing.assert_frame_equal(found[stored.columns].head(len(stored)), stored, check_dtype=False)


def test_format_2_opens_whole_and_a_run_continues_on_it(predict_on_format_2, inbox, out, export):
    assert predict_on_format_2() == {"input": 6, "already_scored": 3, "already_rejected": 3}
    put(inbox / "new.txt", TEXT_OF["German"])
    assert predict_on_format_2()["scored"] == 1
    for table in "predictions", "rejected":
        assert_starts_with(pd.read_parquet(out / table), pd.read_parquet(FORMAT_2 / "scored" / table))
    assert_starts_with(pd.read_csv(export), pd.read_csv(FORMAT_2 / "scored.csv"))
    predictions = pd.read_parquet(out / "predictions")
    assert predictions["best_guess"].tolist() == predictions["predicted"].tolist()
    assert pd.read_parquet(out / "writers")[["author", "texts"]].to_numpy().tolist() == [["ana", 2]]


def test_forget_on_format_2(predict_on_format_2, run, out, export):
    shutil.copytree(out / "predictions", out / "_runs/merged")
    run("forget", "--out", out, "--ids", "'+4915", "--csv", export)
    assert not any(b"+4915" in file.read_bytes() for file in out.rglob("*") if file.is_file())
    assert not (out / "_runs/merged").exists()
    assert_starts_with(
        pd.read_csv(export), pd.read_csv(FORMAT_2 / "scored.csv").drop(4).reset_index(drop=True)
    )
    assert predict_on_format_2() == {"input": 5, "already_scored": 2, "already_rejected": 3}


@pytest.mark.parametrize("was_killed", [False, True])
def test_format_1_opens_whole_and_a_run_continues_on_it(predict, inbox, out, export, was_killed):
    shutil.copytree(FORMAT_1 / "scored", out)
    shutil.copy(FORMAT_1 / "essays.csv", inbox)
    if was_killed:  # after its last commit, and before its file was in the table
        [attempt] = out.glob("_runs/000004/attempt-*")
        (attempt / "staged/predictions").mkdir(parents=True)
        (out / "predictions/run-000004.parquet").rename(attempt / "staged/predictions/part-00000.parquet")
    put(inbox / "new.txt", TEXT_OF["German"])
    counts = predict("--model", FORMAT_1 / "tfidf", "--csv", export)
    assert counts == {"input": 5, "scored": 1, "already_scored": 3, "already_rejected": 1}
    for table in "predictions", "rejected":
        assert_starts_with(pd.read_parquet(out / table), pd.read_parquet(FORMAT_1 / "scored" / table))
    exported = pd.read_csv(export)
    assert (len(exported), exported.loc[exported["current"], "model"].tolist()) == (
        13,
        [summary(out)["model"]] * 4,
    )
