import json
import os
import threading

import pytest

from nli_spark.errors import ModelError, OutputError, TemporaryError
from nli_spark.storage import outputs
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, open_output, publish


def write(folder, files, kind="model", version=1):
    with publish(Location.parse(folder), kind, version, checksums=True) as draft:
        for name, text in files.items():
            (draft.folder / name).write_text(text)


def content(folder):
    output = open_output(Location.parse(folder), "model")
    return {name: (output.folder / name).read_bytes().decode() for name in output.manifest.files}


def test_a_new_run_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path, {"a": "1", "inner/b": "2"})
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, {"a": "3"})
    assert content(tmp_path) == {"a": "3"}
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} - {".lock"} == {
        "a",
        "notes.txt",
        MANIFEST_NAME,
    }


def test_a_file_that_we_did_not_write_is_not_overwritten(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(OutputError, match="did not write it"):
        write(tmp_path, {"a": "1"})
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["mine"]


def test_another_jobs_output_is_refused(tmp_path):
    write(tmp_path, {"a": "1"})
    with pytest.raises(OutputError, match="already holds the output 'model'"):
        write(tmp_path, {"b": "1"}, kind="evaluation")


def test_an_output_under_a_file_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").write_text("")
    with (
        pytest.raises(OutputError, match="Cannot write to"),
        publish(Location.parse(tmp_path / "file/out"), "x"),
    ):
        pytest.fail("the work began")


def test_a_failed_run_leaves_the_earlier_output(tmp_path):
    write(tmp_path, {"a": "1"})
    with pytest.raises(ZeroDivisionError), publish(Location.parse(tmp_path), "model") as draft:
        (draft.folder / "a").write_text(str(1 / 0))
    assert content(tmp_path) == {"a": "1"}
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [MANIFEST_NAME, "a"]


@pytest.mark.parametrize("files_moved", [0, 1])
def test_a_run_that_dies_after_its_commit_is_whole_and_the_next_tidies_up(tmp_path, monkeypatch, files_moved):
    write(tmp_path, {"a": "1", "b": "1", "old": "1"})
    moves = [outputs._link_or_copy] * files_moved
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(outputs, "_link_or_copy", lambda *files: moves.pop()(*files))
        write(tmp_path, {"a": "2", "b": "2"})
    assert content(tmp_path) == {"a": "2", "b": "2"}
    write(tmp_path, {"b": "3"})
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [MANIFEST_NAME, "b"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "a").unlink(), "incomplete: a is missing"),
        (lambda folder: (folder / "a").write_text("2"), "damaged: a is not"),
        (lambda folder: (folder / MANIFEST_NAME).unlink(), "no finished model"),
        (lambda folder: (folder / MANIFEST_NAME).write_text("{"), "damaged: _manifest.json"),
        (lambda folder: (folder / MANIFEST_NAME).write_text("[]"), "damaged: _manifest.json"),
        (lambda folder: write(folder, {"a": "1"}, version=2), "format 2, which is newer"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, damage, message):
    write(tmp_path, {"a": "1"})
    damage(tmp_path)
    with pytest.raises(ModelError, match=message) as raised:
        content(tmp_path)
    assert str(tmp_path) in str(raised.value)


def test_edited_details_are_refused(tmp_path):
    with publish(Location.parse(tmp_path), "model", checksums=True) as draft:
        draft.details["labels"] = ("A", "B")
    assert open_output(Location.parse(tmp_path), "model").details == {"labels": ["A", "B"]}
    (tmp_path / MANIFEST_NAME).write_text((tmp_path / MANIFEST_NAME).read_text().replace('"B"', '"C"'))
    with pytest.raises(ModelError, match="damaged"):
        content(tmp_path)


def test_a_manifest_cannot_name_files_outside_its_folder(tmp_path):
    write(tmp_path / "out", {"a": "1"})
    (tmp_path / "precious").write_text("mine")
    manifest = json.loads((tmp_path / "out" / MANIFEST_NAME).read_text())
    (tmp_path / "out" / MANIFEST_NAME).write_text(json.dumps(manifest | {"superseded": ["../precious"]}))
    with pytest.raises(OutputError, match="damaged"):
        write(tmp_path / "out", {"a": "2"})
    assert (tmp_path / "precious").exists()


def test_local_runs_take_turns(tmp_path):
    folder, order = Location.parse(tmp_path), []

    def second():
        with outputs.taking_turns(folder):
            order.append("second")

    with outputs.taking_turns(folder):
        waiting = threading.Thread(target=second)
        waiting.start()
        waiting.join(0.3)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


def test_the_wait_for_another_run_is_bounded(tmp_path):
    folder = Location.parse(tmp_path)
    with (
        outputs.taking_turns(folder),
        pytest.raises(TemporaryError, match="still going") as raised,
        outputs.taking_turns(folder, wait_seconds=0.2),
    ):
        pass
    assert raised.value.exit_status == 1


def modes(folder):
    paths = [path for path in [folder, *folder.rglob("*")] if path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.stat().st_mode & 0o777 for path in paths}


def test_outputs_and_the_work_folder_are_private_whatever_the_umask(tmp_path, run):
    earlier = os.umask(0o002)
    try:
        flags = ["--essays", "sample:essays.csv", "--work", tmp_path / "new/work"]
        run("annotate", *flags, "--tagger", "none", "--out", tmp_path / "new/tokens")
    finally:
        os.umask(earlier)
    assert len(modes(tmp_path / "new")) > 8
    assert set(modes(tmp_path / "new").values()) == {0o600, 0o700}


def test_a_rewritten_output_keeps_the_modes_that_its_user_gave_it(tmp_path):
    write(tmp_path, {"shared": "1", "secret": "1"})
    for name in "shared", MANIFEST_NAME:
        (tmp_path / name).chmod(0o640)
    tmp_path.chmod(0o750)
    write(tmp_path, {"shared": "2", "secret": "2", "more/new": "2"})
    assert modes(tmp_path) == {
        **dict.fromkeys([".", "more"], 0o750),
        **dict.fromkeys(["shared", MANIFEST_NAME, "more/new"], 0o640),
        "secret": 0o600,
    }


def test_a_file_that_cannot_keep_its_group_is_not_opened_to_another(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    write(tmp_path, {"a": "1"})
    (tmp_path / "a").chmod(0o640)
    monkeypatch.setattr(os, "chown", refuse)
    write(tmp_path, {"a": "2"})
    assert modes(tmp_path)["a"] == 0o600
