import json
import shutil

import pytest

from nli_spark.runtime.errors import ModelError, OutputError
from nli_spark.runtime.fingerprints import fingerprint
from nli_spark.runtime.outputs import publish
from nli_spark.runtime.storage import Location
from nli_spark.scheduling.ledger import Ledger
from tests.scheduling.ledgers import add, check_kills_at_every_step, staged, stored


@pytest.mark.parametrize("earlier", [[], ["a"]])
def test_a_run_killed_at_any_step_doubles_and_loses_nothing(tmp_path, monkeypatch, earlier):
    check_kills_at_every_step(Location.parse(tmp_path), monkeypatch, earlier)


def test_of_two_attempts_on_the_same_results_one_is_committed(tmp_path):
    ledger = Ledger(Location.parse(tmp_path))
    slow, quick = staged(ledger, "ab"), staged(ledger, "bc")
    assert ledger.commit(quick, "setup", {}, {})
    add(ledger.out, "bcd")
    add(ledger.out, "bcde")
    assert not ledger.commit(slow, "setup", {}, {})
    assert stored(ledger.out, "predictions") == list("bcde")
    assert not slow.folder.exists()


def test_the_manifest_fingerprints_the_tables_as_they_come_to_be(tmp_path):
    ledger = Ledger(Location.parse(tmp_path))
    add(ledger.out, "a")
    ledger.commit(staged(ledger, "ab"), "setup", ledger.table_files(), {})
    assert ledger.settle().tables == fingerprint(ledger.table_files())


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
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(ModelError, match="format 2, which is newer"):
        Ledger(Location.parse(tmp_path))


def test_lost_or_damaged_bookkeeping_is_refused(tmp_path):
    out = Location.parse(tmp_path)
    add(out, "a")
    (tmp_path / "_runs/000001/manifest.json").write_text("{")
    with pytest.raises(OutputError, match=r"manifest\.json is damaged"):
        add(out, "ab")
    shutil.rmtree(tmp_path / "_runs")
    with pytest.raises(OutputError, match="latest run's folder in _runs is missing"):
        add(out, "ab")
    assert stored(out, "predictions") == ["a"]
