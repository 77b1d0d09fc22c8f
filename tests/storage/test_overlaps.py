"""Runs that publish to one folder of a store. Here the store is a local folder, reached without its locks."""

import itertools
import json
from contextlib import suppress

import pytest

from nli_spark.errors import TemporaryError
from nli_spark.storage.election import CommitLog
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import StoredFile, open_output, publish
from tests.storage.stores import folder_as_store


class KilledError(BaseException):
    pass


@pytest.fixture
def store(tmp_path, monkeypatch):
    return folder_as_store(tmp_path, monkeypatch, deletes_first=True)


def write(out, value, meanwhile=lambda: None):
    """Whether the run has ended well."""
    with suppress(TemporaryError):
        with publish(out, "model", checksums=True) as draft:
            for name in "a", "b":
                (draft.folder / name).write_text(value)
            meanwhile()
        return True
    return False


def stored(out):
    folder = open_output(out, "model").folder
    [value] = {(folder / name).read_bytes().decode() for name in ("a", "b")}
    return value


def test_of_two_runs_at_work_together_one_wins(store):
    out = Location("store://bucket/model")
    assert not write(out, "slow", meanwhile=lambda: write(out, "quick"))
    assert stored(out) == "quick"
    assert write(out, "later") and stored(out) == "later"
    assert [entry.location.name for entry in out.children()] == ["_commits", "_manifest.json", "a", "b"]


def test_a_commit_that_is_stored_beside_its_ballots_opens_and_is_replaced(store, tmp_path):
    """Its run was killed after it had deleted the manifest, and before it wrote the last one."""
    write(Location.parse(tmp_path / "whole"), "old")
    out, run = Location("store://bucket/model"), "_run-20260101T000000000000Z-00000000"
    for name in "a", "b", f"{run}/a", f"{run}/b":
        (out / name).write_text("old")
    (out / f"_commits/000007/ballot-000001-{run}").write_text("")
    (out / f"_commits/000007/vote-000001-{run}").write_text(run)
    manifest = json.loads((tmp_path / "whole/_manifest.json").read_text())
    (out / "_commits/000007.json").write_json(manifest | {"run_folder": run})
    assert stored(out) == "old"
    for value in "new", "newer":
        assert write(out, value) and stored(out) == value
    assert not list(tmp_path.glob("model/_commits/000007*"))


def test_a_commit_is_found_although_a_later_one_removes_it_during_the_search(store, monkeypatch):
    commits, read_bytes = CommitLog(Location("store://bucket/log"), StoredFile, ".json"), Location.read_bytes
    commits.commit(1, "first", StoredFile(size=1))
    (commits.folder(3) / "begun").write_text("")

    def overtaken(file):
        if file.name == "000001.json":
            monkeypatch.setattr(Location, "read_bytes", read_bytes)
            commits.commit(3, "third", StoredFile(size=3))
            for leftover in commits.leftovers(3, "third"):
                leftover.delete()
        return read_bytes(file)

    monkeypatch.setattr(Location, "read_bytes", overtaken)
    assert commits.latest() == (3, StoredFile(size=3))


def interrupted(store, out, step, is_killed):
    """Stop a run before one of its changes, for the whole of another. Give the values of those that won."""
    changes, winners = itertools.count(), []

    def before_change():
        number = next(changes)
        if number == step:
            store.before_change = staticmethod(lambda: None)
            assert stored(out) in ("old", "first")
            winners.extend(["second"] * write(out, "second"))
            store.before_change = staticmethod(before_change)
        elif number > step and is_killed:
            raise KilledError

    store.before_change = staticmethod(before_change)
    with suppress(KilledError):
        winners[:0] = ["first"] * write(out, "first")
    store.before_change = staticmethod(lambda: None)
    return winners


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_folder_opens_wherever_one_run_overtakes_another(store, is_killed):
    for step in itertools.count(1):
        out = Location(f"store://bucket/{step}")
        write(out, "old")
        winners = interrupted(store, out, step, is_killed)
        assert stored(out) == winners[-1]
        assert write(out, "next") and stored(out) == "next"
        if winners == ["first"]:
            break
    assert step > 8


def test_a_run_that_is_killed_at_any_step_holds_up_no_later_one(store):
    for step in itertools.count(1):
        out, changes = Location(f"store://bucket/{step}"), itertools.count()

        def die(step=step, changes=changes):
            if next(changes) >= step:
                raise KilledError

        write(out, "old")
        store.before_change = staticmethod(die)
        has_ended = False
        with suppress(KilledError):
            has_ended = write(out, "killed")
        store.before_change = staticmethod(lambda: None)
        assert stored(out) in ("old", "killed")
        assert write(out, "next") and stored(out) == "next"
        if has_ended:
            break
    assert step > 8
