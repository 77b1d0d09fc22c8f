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
    # A reject that cannot be read is known by its time, which git does not keep.
    return lambda: predict("--model", FORMAT_1 / "tfidf", "--csv", export, "--max-rejected", 1)


def assert_starts_with(found, stored):
    pd.testing.assert_frame_equal(found[stored.columns].head(len(stored)), stored, check_dtype=False)


def test_format_2_opens_whole_and_a_run_continues_on_it(predict_on_format_2, inbox, out, export):
    counts = predict_on_format_2()
    assert (counts.get("scored"), counts["already_scored"]) == (None, 3)
    put(inbox / "new.txt", TEXT_OF["German"])
    assert predict_on_format_2()["scored"] == 1
    for table in "predictions", "rejected":
        assert_starts_with(pd.read_parquet(out / table), pd.read_parquet(FORMAT_2 / "scored" / table))
    assert_starts_with(pd.read_csv(export), pd.read_csv(FORMAT_2 / "scored.csv"))
    assert summary(out)["run"] > 3
