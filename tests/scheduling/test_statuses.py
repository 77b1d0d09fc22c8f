"""What a scheduler is told: 1 where a retry may mend it, and 3 while there are too many rejects."""

import errno
import os
import shutil
from contextlib import contextmanager

import pandas as pd
import pytest

from nli_spark.errors import NliSparkError
from nli_spark.model.scorer import Scorer
from nli_spark.storage.location import Location
from tests.scheduling.inboxes import TEXT_OF, put


@pytest.fixture
def status(predict):
    def status(*flags):
        try:
            predict(*flags)
        except NliSparkError as error:
            return error.exit_status
        return 0

    return status


@contextmanager
def disk_full_at(name):
    """Writing a file whose path holds this name fails as on a full disk."""
    writing = Location.writing

    @contextmanager
    def failing(target):
        with writing(target) as draft:
            if name in target.uri:
                no_space()
            yield draft

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "writing", failing)
        yield


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    "name", ["index", "staged/texts", "staged/predictions", "vote-", "summary.json", "exports/"]
)
def test_a_full_disk_gives_1_and_a_retry_mends_it(status, inbox, out, export, name):
    put(inbox / "a.txt", TEXT_OF["German"])
    assert status() == 0
    put(inbox / "b.txt", TEXT_OF["Russian"])
    with disk_full_at(name):
        assert status("--csv", export) == 1
    assert status("--csv", export) == 0
    assert list(pd.read_parquet(out / "predictions")["id"]) == list(pd.read_csv(export)["id"]) == ["a", "b"]


@pytest.mark.parametrize("removed", [False, True])
def test_a_model_that_is_trained_anew_during_a_run_gives_1(
    status, run, tfidf_model, inbox, out, tmp_path, monkeypatch, removed
):
    model, answer_table = shutil.copytree(tfidf_model, tmp_path / "model"), Scorer.answer_table

    def train():
        flags = ["--essays", "sample:essays.csv", "--set", "essays.keep_l1s=German,Russian"]
        run("train", *flags, "--system", "tfidf", "--out", model)

    def disturbed(*arguments):
        monkeypatch.undo()
        if removed:
            shutil.rmtree(model)
        else:
            train()
        answer_table(*arguments)

    put(inbox / "a.txt", TEXT_OF["German"])
    monkeypatch.setattr(Scorer, "answer_table", disturbed)
    assert status("--model", model) == 1
    if removed:
        train()
    assert status("--model", model) == 0
    (scores,) = pd.read_parquet(out / "predictions")["scores"]
    assert list(dict(scores)) == ["German", "Russian"]


def test_it_stays_3_until_the_rejects_are_accepted(status, inbox):
    put(inbox / "blank.txt", " ")
    put(inbox / "a.txt", TEXT_OF["German"])
    assert [status(), status(), status()] == [3, 3, 3]
    (inbox / "a.txt").unlink()
    assert [status(), status("--accept-rejects"), status()] == [3, 0, 0]
    put(inbox / "another.txt", " ")
    assert status() == 3


def test_it_stays_3_until_the_rejects_leave_or_something_is_new(status, inbox):
    put(inbox / "latin.txt", b"caf\xe9")
    assert [status(), status()] == [3, 3]
    (inbox / "latin.txt").unlink()
    assert status() == 0
    put(inbox / "blank.txt", " ")
    assert status() == 3
    put(inbox / "a.txt", TEXT_OF["German"])
    assert [status(), status()] == [0, 0]


def test_forget_does_not_end_it(status, run, inbox, out):
    put(inbox / "blank.txt", " ")
    put(inbox / "a.txt", TEXT_OF["German"])
    assert status() == 3
    run("forget", "--out", out, "--ids", "a")
    assert status() == 3


def test_too_many_rejects_of_a_run_that_failed_give_3_in_the_next(status, inbox, export):
    put(inbox / "blank.txt", " ")
    with disk_full_at("all.csv"):
        assert status("--csv", export) == 1
    put(inbox / "a.txt", TEXT_OF["German"])
    assert status("--csv", export) == 3
