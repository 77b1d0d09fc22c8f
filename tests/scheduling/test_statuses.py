"""What a scheduler is told: 1 where a retry may mend it, and 3 once for too many rejects."""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from nli_spark.errors import NliSparkError
from nli_spark.scheduling import export as exporting
from nli_spark.scheduling import runs
from nli_spark.storage.location import Location
from tests.scheduling.inboxes import TEXT_OF, put
from tests.scheduling.ledgers import Killed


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
                if not Path("/dev/full").exists():
                    no_space()
                draft.symlink_to("/dev/full")
            yield draft

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "writing", failing)
        yield


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("name", ["inventory", "staged/predictions", "vote-", "summary.json", "exports/"])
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
    model, stage_predictions = shutil.copytree(tfidf_model, tmp_path / "model"), runs.stage_predictions

    def train():
        flags = ["--essays", "sample:essays.csv", "--set", "essays.keep_l1s=German,Russian"]
        run("train", *flags, "--system", "tfidf", "--out", model)

    def disturbed(*arguments):
        monkeypatch.undo()
        if removed:
            shutil.rmtree(model)
        else:
            train()
        stage_predictions(*arguments)

    put(inbox / "a.txt", TEXT_OF["German"])
    monkeypatch.setattr(runs, "stage_predictions", disturbed)
    assert status("--model", model) == 1
    if removed:
        train()
    assert status("--model", model) == 0
    (scores,) = pd.read_parquet(out / "predictions")["scores"]
    assert list(dict(scores)) == ["German", "Russian"]


def test_too_many_rejects_give_3_though_the_export_fails(status, inbox, export, monkeypatch):
    put(inbox / "blank.txt", " ")
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "rows", no_space)
        assert [status("--csv", export), status("--csv", export)] == [3, 1]
    assert status("--csv", export) == 0


def test_too_many_rejects_of_a_run_that_did_not_end_give_3_in_the_next(status, inbox, export, monkeypatch):
    def killed(*_):
        raise Killed

    put(inbox / "blank.txt", " ")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(exporting, "rows", killed)
        status("--csv", export)
    put(inbox / "a.txt", TEXT_OF["German"])
    with disk_full_at("summary.json"):
        assert status() == 1
    assert [status(), status()] == [3, 0]
