"""What `Location` promises on every store."""

import time

import pytest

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
