import sys

import pytest

from nli_spark.scheduling import merging, tables
from nli_spark.storage.location import Location
from tests.scheduling import ledgers
from tests.scheduling.inboxes import TEXT_OF, put
from tests.scheduling.ledgers import add, add_a_file_for_each, both, merge


@pytest.fixture
def folder(tmp_path):
    return Location.parse(tmp_path) / "out"


def file_names(out):
    return [entry.location.name for entry in (out / "predictions").children()]


def test_the_number_of_files_does_not_grow_with_the_runs(predict, inbox, out, export):
    counts = []
    for number in range(8):
        put(inbox / f"{number}.txt", TEXT_OF["German"])
        assert predict("--csv", export)["scored"] == 1
        counts.append(len(list(out.rglob("*"))))
    assert len(set(counts[1:])) == 1
    assert len(ledgers.stored(Location.parse(out), "predictions")) == 8


def test_a_full_file_is_never_written_again(folder, monkeypatch):
    add(folder, "a")
    add(folder, "b")
    full = (folder / "predictions/run-000001.parquet").stat()
    monkeypatch.setattr(tables, "FULL_FILE_BYTES", full.size)
    add(folder, "c")
    assert file_names(folder) == ["run-000001.parquet", "run-000003.parquet"]
    assert (full.location.stat(), both(folder)) == (full, list("abc"))


def test_spark_finds_each_row_once_if_a_run_comes_between_its_listing_and_its_reading(folder, spark):
    add(folder, "ab")
    table = spark.read.parquet((folder / "predictions").spark_glob)
    add(folder, "c")
    assert sorted(row.id for row in table.collect()) in (list("ab"), list("abc"))


def test_small_files_are_merged_while_a_reader_finds_each_row_once(folder):
    add_a_file_for_each(folder, "abcd")
    (folder / "predictions/_notes.txt").write_text("mine")
    seen = []
    with ledgers.before_each_change(lambda: seen.append(both(folder))):
        merge(folder)
    assert len(seen) > 3 and all(found == list("abcd") for found in [*seen, both(folder)])
    if sys.platform == "linux":
        assert file_names(folder) == ["_notes.txt", "run-000001-to-000003.parquet", "run-000004.parquet"]
        assert (folder / tables.MERGED_FOLDER).children() == []


def test_where_folders_cannot_be_exchanged_our_runs_read_merged_copies(folder, monkeypatch):
    monkeypatch.setattr(merging, "_exchange", lambda *_: False)
    add_a_file_for_each(folder, "abcd")
    merge(folder)
    assert (len(file_names(folder)), both(folder)) == (4, list("abcd"))
    assert [len(batch) for batch in tables.Tables.listed(folder).batches("predictions")] == [3, 1]
    ledgers.add_and_export(folder, "e")
    ledgers.forget(folder, "b")
    assert both(folder) == ledgers.ids_anywhere(folder) == list("acde")


def test_merging_killed_at_any_step_doubles_and_loses_nothing(folder):
    ledgers.check_kills_of_merging(folder)


def test_a_run_that_stalls_at_any_step_doubles_and_loses_nothing(folder):
    ledgers.check_overlaps_of_runs(folder)
