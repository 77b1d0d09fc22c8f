"""Runs that publish to one folder of a store. Here the store is a local folder, reached without its locks."""

import itertools
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from nli_spark.errors import TemporaryError
from nli_spark.storage import location
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output, publish


class KilledError(BaseException):
    pass


@pytest.fixture
def store(tmp_path, monkeypatch):
    class FolderPath:
        before_change = staticmethod(lambda: None)

        def __init__(self, uri):
            self.path = Path(uri.replace("store://bucket", str(tmp_path)).removeprefix("file://"))

        def status(self):
            return self.path.is_dir(), self.path.stat().st_size, 0.0, 0.0, ""

        def listing(self):
            return {child.name: FolderPath(str(child)).status() for child in self.path.iterdir()}

        def download(self, target):
            shutil.copyfile(self.path, target)

        def replace_with(self, source):
            content = source.path.read_bytes()
            # As on the stores that cannot rename one file over another.
            if self.path.exists():
                self.delete()
            FolderPath.before_change()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(content)

        def delete(self):
            FolderPath.before_change()
            Location(str(self.path)).delete()

    monkeypatch.setattr(location, "store_openers", [FolderPath])
    return FolderPath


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
