import hashlib
import io
import os

import pytest

from nli_spark.scheduling.intake import load_files, save_files, take_in
from nli_spark.settings import Settings
from nli_spark.storage.location import Location


@pytest.fixture
def take(inbox, tmp_path):
    def take(previous=None, **changes):
        known = None
        if previous:
            save_files(previous.files, Location.parse(tmp_path / "files.parquet"))
            known = load_files(Location.parse(tmp_path / "files.parquet"))
        settings = Settings().changed({"essays.path": str(inbox), **changes})
        return take_in(settings, known, io.BytesIO())

    return take


def write_old(path, content, time=1000):
    path.write_bytes(content)
    os.utime(path, (time, time))


def rows(intake):
    return [row for batch in intake.spool.batches() for row in batch.to_pylist()]


def test_unchanged_files_are_not_read_again(inbox, take):
    write_old(inbox / "a.txt", b"first")
    first = take()
    assert [(row["id"], row["text_hash"]) for row in rows(first)] == [
        ("a", hashlib.sha256(b"first").hexdigest())
    ]
    again = take(first)
    assert (again.changed, rows(again), again.files_read) == (False, [], 0)
    write_old(inbox / "b.txt", b"second")
    more = take(again)
    assert (more.changed, [row["id"] for row in rows(more)]) == (True, ["b"])


def test_a_fresh_file_is_read_at_once_and_again_though_size_and_time_stay(inbox, take):
    file = inbox / "a.txt"
    file.write_text("half....")
    os.utime(file, (future := file.stat().st_mtime + 60, future))
    first = take()
    write_old(file, b"complete", future)
    assert rows(first)[0]["text"] == "half...."
    second = take(first)
    assert (second.changed, rows(second)[0]["text"]) == (True, "complete")


def test_a_file_saved_again_as_it_was_is_no_change(inbox, take):
    write_old(inbox / "a.csv", b"id,text\n1,one\n")
    first = take()
    write_old(inbox / "a.csv", b"id,text\r\n1,one\r\n", 2000)
    again = take(first)
    assert (again.changed, again.outdated) == (False, ["a.csv"])


def test_a_removed_file_is_a_change(inbox, take):
    write_old(inbox / "a.txt", b"first")
    first = take()
    (inbox / "a.txt").unlink()
    assert take(first).changed


def test_unreadable_files_are_read_on_every_run(inbox, take):
    write_old(inbox / "bad.txt", b"caf\xe9")
    write_old(inbox / "good.txt", b"good")
    again = take(take())
    assert (again.changed, again.outdated) == (False, ["bad.txt"])
    write_old(inbox / "bad.txt", b"th\xe9", 2000)
    assert take(again).changed


def test_the_context_covers_the_prompt_and_the_threshold_but_not_the_label(inbox, take):
    write_old(inbox / "a.csv", b"text,prompt,l1\nsame,p1,German\nsame,p2,German\nsame,p1,Czech\n")
    first, other_prompt, other_label = (row["context_hash"] for row in rows(take()))
    assert first == other_label != other_prompt
    assert rows(take(**{"undetermined.threshold": 0.5}))[0]["context_hash"] != first
