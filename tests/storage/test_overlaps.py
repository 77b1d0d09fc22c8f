"""Runs that publish to one folder of a store. Here the store is a local folder, reached without its locks."""

import itertools
from contextlib import suppress

import pytest

from nli_spark.errors import TemporaryError
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output, publish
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
