"""Which files are read, and which are left for the next run."""

import os
import threading
import time

import pandas as pd
import pytest

from tests.scheduling.inboxes import TEXT_OF, as_table, put, summary


def test_only_new_and_changed_files_are_read(predict, inbox, out):
    put(inbox / "a.csv", as_table({"1": TEXT_OF["German"]}))
    predict()
    put(inbox / "b.txt", TEXT_OF["Russian"])
    assert predict() == {"input": 2, "scored": 1, "already_scored": 1}
    assert summary(out)["files"] == {"listed": 2, "read": 1}
    put(inbox / "a.csv", as_table({"1": TEXT_OF["German"]}).replace("id,text\n", "id,text\r\n"))
    for read in 1, 0:
        assert predict() == {"input": 2, "already_scored": 2}
        assert (summary(out)["run"], summary(out)["files"]["read"]) == (None, read)


def test_a_change_that_keeps_size_and_time_is_seen(predict, inbox, out):
    for l1 in "German", "Russian":
        (inbox / "a.txt").write_bytes(TEXT_OF[l1].encode()[:600])
        os.utime(inbox / "a.txt", (1000, 1000))
        assert predict() == {"input": 1, "scored": 1}
    assert pd.read_parquet(out / "predictions")["predicted"].tolist() == ["German", "Russian"]


def test_an_unreadable_file_is_tried_in_every_run_and_is_new_when_it_changes(predict, inbox, out):
    put(inbox / "bad.txt", b"caf\xe9")
    put(inbox / "good.txt", TEXT_OF["German"])
    predict("--accept-rejects")
    assert (predict()["already_rejected"], summary(out)["files"]["read"], summary(out)["run"]) == (1, 1, None)
    put(inbox / "bad.txt", b"th\xe9")
    assert predict("--accept-rejects")["rejected"] == 1


@pytest.mark.parametrize(
    ("column", "outcome"), [("prompt", "scored"), ("author", "scored"), ("l1", "already_scored")]
)
def test_a_text_is_scored_again_if_its_prompt_or_author_changes(predict, inbox, column, outcome):
    for value in "one", "other":
        put(inbox / "a.csv", pd.DataFrame({"text": [TEXT_OF["German"]], column: value}).to_csv(index=False))
        counts = predict()
    assert counts == {"input": 1, outcome: 1}


def test_a_file_that_grows_is_left_for_the_next_run(predict, inbox, out, export, capsys):
    put(inbox / "a.txt", TEXT_OF["German"])
    predict()
    put(inbox / "b.txt", TEXT_OF["Spanish"])
    (inbox / "a.txt").write_text(TEXT_OF["Russian"][:200])
    finished = threading.Event()

    def upload():
        while not finished.wait(0.05):
            with (inbox / "a.txt").open("a") as file:
                file.write(" ")

    uploader = threading.Thread(target=upload)
    uploader.start()
    try:
        assert predict("--csv", export) == {"input": 2, "scored": 1, "already_scored": 1}
    finally:
        finished.set()
        uploader.join()
    assert summary(out)["unfinished_files"] == ["a.txt"]
    assert "left for the next run: a.txt" in capsys.readouterr().out
    assert pd.read_csv(export).query("current")["predicted"].tolist() == ["German", "Spanish"]
    put(inbox / "a.txt", TEXT_OF["Russian"])
    assert predict()["scored"] == 1


def test_a_file_whose_writer_has_stalled_is_left_until_it_is_closed(predict, inbox):
    with (inbox / "a.txt").open("w") as file:
        file.write(TEXT_OF["German"])
        file.flush()
        os.utime(inbox / "a.txt", (time.time() - 30,) * 2)
        assert predict() == {}
    assert predict() == {"input": 1, "scored": 1}


def test_a_file_that_was_just_finished_is_scored_in_this_run(predict, inbox):
    (inbox / "a.txt").write_text(TEXT_OF["German"])
    with (inbox / "a.txt").open():  # A reader does not hold it up.
        assert predict() == {"input": 1, "scored": 1}


@pytest.mark.parametrize(("other_user", "counts"), [(True, {}), (False, {"input": 1, "scored": 1})])
def test_another_users_upload_may_pause_for_longer(predict, inbox, monkeypatch, other_user, counts):
    file = inbox / "a.txt"
    file.write_text(TEXT_OF["German"])
    os.utime(file, (time.time() - 2,) * 2)

    def resume_the_upload_meanwhile(seconds):
        if seconds > 0:
            file.write_text(TEXT_OF["German"] + " The end.")

    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + other_user)
    monkeypatch.setattr(time, "sleep", resume_the_upload_meanwhile)
    assert predict() == counts
