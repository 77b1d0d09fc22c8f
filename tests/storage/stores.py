"""What `Location` promises on every store, and a stand-in for one."""

import shutil
import time
from pathlib import Path

import pytest

from nli_spark.storage import location
from nli_spark.storage.location import Location

AWKWARD_NAME = "a b/é [1] 100%+*.txt"


def check_store(folder, local_folder, spark):
    file = folder / AWKWARD_NAME
    assert (file.stat(), file.children(), list(file.walk())) == (None, [], [])
    with pytest.raises(FileNotFoundError):
        file.read_bytes()

    file.write_text("first")
    file.write_text("second")
    with pytest.raises(ZeroDivisionError), file.writing() as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    (folder / "z.json").write_json({"l1": "Čeština"})
    assert (file.read_bytes(), (folder / "z.json").read_json()) == (b"second", {"l1": "Čeština"})
    assert (file.stat().size, file.stat().modified) == (6, pytest.approx(time.time(), abs=600))
    assert [(entry.location.name, entry.is_dir) for entry in folder.children()] == [
        ("a b", True),
        ("z.json", False),
    ]
    assert [entry.location for entry in folder.walk()] == [file, folder / "z.json"]
    assert spark.read.text(file.spark_glob).first().value == "second"

    local = Location.parse(local_folder)
    file.parent.copy_to(local)
    local.copy_to(folder / "back")
    (folder / "back").copy_to(folder / "again")
    with (folder / "again").reading() as copy:
        assert {path.name: path.read_text() for path in copy.iterdir()} == {file.name: "second"}

    for doomed in file, folder / "back", folder / "again", folder / "never there":
        doomed.delete()
    assert [entry.location.name for entry in folder.walk()] == ["z.json"]


def folder_as_store(folder, monkeypatch, *, deletes_first):
    """Let store://bucket stand for a local folder. Some stores cannot replace a file but by deleting it."""

    class FolderPath:
        before_change = staticmethod(lambda: None)

        def __init__(self, uri):
            self.path = Path(uri.replace("store://bucket", str(folder)).removeprefix("file://"))

        def status(self):
            return self.path.is_dir(), self.path.stat().st_size, self.path.stat().st_mtime, 0.0, ""

        def listing(self):
            return {child.name: FolderPath(str(child)).status() for child in self.path.iterdir()}

        def download(self, target):
            shutil.copyfile(self.path, target)

        def replace_with(self, source):
            content = source.path.read_bytes()
            if deletes_first and self.path.exists():
                self.delete()
            FolderPath.before_change()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(content)

        def delete(self):
            FolderPath.before_change()
            if self.path.is_dir():
                shutil.rmtree(self.path)
            self.path.unlink(missing_ok=True)

    monkeypatch.setattr(location, "store_openers", [FolderPath])
    return FolderPath
