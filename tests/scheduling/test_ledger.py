import errno
import json
import shutil

import pytest

from nli_spark.errors import ModelError, OutputError
from nli_spark.scheduling import ledger as ledger_module
from nli_spark.scheduling.ledger import Ledger
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from tests.scheduling import ledgers
from tests.scheduling.ledgers import add, both, check_kills_of_a_run, check_overlaps_of_runs, staged, stored
from tests.storage.stores import folder_as_store


@pytest.mark.parametrize("earlier", [[], ["a"]])
def test_a_run_killed_at_any_step_doubles_and_loses_nothing(tmp_path, earlier):
    check_kills_of_a_run(Location.parse(tmp_path), earlier)


def test_of_two_attempts_on_the_same_results_one_is_committed(tmp_path):
    ledger = Ledger(Location.parse(tmp_path))
    slow, quick = staged(ledger, "ab"), staged(ledger, "bc")
    assert ledger.commit(quick)
    add(ledger.out, "bcd")
    add(ledger.out, "bcde")
    assert not ledger.commit(slow)
    assert stored(ledger.out, "predictions") == list("bcde")
    assert not slow.folder.exists()


def test_a_run_that_stalls_at_any_step_doubles_and_loses_nothing(tmp_path):
    check_overlaps_of_runs(Location.parse(tmp_path))


@pytest.mark.integration
def test_on_a_store_too_no_kill_or_overlap_at_any_step_doubles_or_loses_a_row(tmp_path, monkeypatch):
    folder_as_store(tmp_path, monkeypatch, deletes_first=False)
    bucket = Location("store://bucket")
    check_kills_of_a_run(bucket / "killed-runs", earlier=["a"])
    check_overlaps_of_runs(bucket / "overlapping-runs")
    ledgers.check_kills_of_forget(bucket / "killed-forget")
    ledgers.check_overlaps_of_forget(bucket / "overlapping-forget")


def test_a_full_file_is_never_written_again(tmp_path, monkeypatch):
    out = Location.parse(tmp_path)
    add(out, "a")
    add(out, "b")
    full = (out / "predictions/run-000001.parquet").stat()
    monkeypatch.setattr(ledger_module, "_FULL_FILE_BYTES", full.size)
    add(out, "c")
    names = [entry.location.name for entry in (out / "predictions").children()]
    assert names == ["run-000001.parquet", "run-000003.parquet"]
    assert (full.location.stat(), both(out)) == (full, list("abc"))


def test_spark_finds_each_row_once_if_a_run_comes_between_its_listing_and_its_reading(tmp_path, spark):
    out = Location.parse(tmp_path)
    add(out, "ab")
    table = spark.read.parquet((out / "predictions").spark_glob)
    add(out, "c")
    assert sorted(row.id for row in table.collect()) in (list("ab"), list("abc"))


@pytest.mark.parametrize("name", ["summary.json", "predictions/mine.parquet", "rejected/notes.txt"])
def test_files_of_others_are_not_taken_over(tmp_path, name):
    out = Location.parse(tmp_path)
    (out / name).write_text("mine")
    with pytest.raises(OutputError, match="nli-spark did not write it"):
        Ledger(out)
    assert [file.location for file in out.walk()] == [out / name]


def test_predictions_and_other_outputs_do_not_share_a_folder(tmp_path):
    model, scored = Location.parse(tmp_path / "model"), Location.parse(tmp_path / "scored")
    with publish(model, "model"):
        Ledger(scored)
    with pytest.raises(ModelError, match="holds the output 'model'"):
        Ledger(model)
    with pytest.raises(OutputError, match="holds the output 'predictions'"), publish(scored, "model"):
        pass


def test_a_newer_format_is_refused(tmp_path):
    Ledger(Location.parse(tmp_path))
    manifest = tmp_path / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 4}))
    with pytest.raises(ModelError, match="format 4, which is newer"):
        Ledger(Location.parse(tmp_path))


def test_lost_or_damaged_bookkeeping_is_refused(tmp_path):
    out = Location.parse(tmp_path)
    add(out, "a")
    for copy in tmp_path.glob("_runs/**/manifest.json"):
        copy.write_text("{")
    with pytest.raises(OutputError, match=r"manifest\.json is damaged"):
        add(out, "ab")
    shutil.rmtree(tmp_path / "_runs")
    with pytest.raises(OutputError, match="latest run's folder in _runs is missing"):
        add(out, "ab")
    assert stored(out, "predictions") == ["a"]


def to_another_disk(*_):
    raise OSError(errno.EXDEV, "Invalid cross-device link")


def test_a_copy_that_is_cut_short_keeps_its_source_and_is_made_again(tmp_path, monkeypatch):
    out = Location.parse(tmp_path)
    add(out, "a")
    monkeypatch.setattr(Location, "rename_to", to_another_disk)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="was stored with 100 of its"):
        patch.setattr(Location, "copy_to", lambda file, target: target.write_bytes(file.read_bytes()[:100]))
        add(out, "ab")
    add(out, "abc")
    assert both(out) == list("abc")


def test_a_lost_commit_is_refused_although_the_tables_do_not_show_it(tmp_path):
    out = Location.parse(tmp_path)
    add(out, "a")
    add(out, "ab")
    staged(Ledger(out), "abc")
    shutil.rmtree(tmp_path / "_runs/000002")
    with pytest.raises(OutputError, match="latest run's folder in _runs is missing"):
        add(out, "abc")


def test_a_runs_manifest_that_was_cut_short_is_read_from_its_winner(tmp_path):
    out = Location.parse(tmp_path)
    add(out, "a")
    (out / "_runs/000001/manifest.json").write_text("")
    add(out, "ab")
    assert both(out) == list("ab")
