import shutil

import pandas as pd
import pytest

from nli_spark.errors import InputError, ModelError, OutputError, SettingsError
from nli_spark.storage.location import Location
from tests.scheduling import ledgers
from tests.scheduling.inboxes import TEXT_OF, as_table, put, summary
from tests.storage.stores import folder_as_store


@pytest.fixture
def forget(run, out):
    return lambda *flags: run("forget", "--out", out, *flags)


@pytest.fixture
def scored(predict, inbox, export):
    """Maria has two versions of a file, and Jürgen a prediction and a reject."""
    put(inbox / "maria.txt", TEXT_OF["Spanish"])
    put(inbox / "class.csv", as_table({"007": TEXT_OF["Russian"], "Jürgen": TEXT_OF["German"]}))
    predict("--csv", export)
    put(inbox / "maria.txt", TEXT_OF["Japanese"])
    put(inbox / "class.csv", as_table({"007": TEXT_OF["Russian"], "Jürgen": ""}))
    predict("--csv", export, "--max-rejected", 1)


def all_content(out, export):
    """Every name, cell and byte."""
    files = [export, *(file for file in out.rglob("*") if file.is_file())]
    cells = [pd.read_parquet(file).to_csv() for file in files if file.suffix == ".parquet"]
    return "".join([*cells, *(file.name + file.read_text(errors="replace") for file in files)])


def test_nothing_of_the_texts_is_left_and_the_rest_is_as_it_was(scored, forget, out, export, capsys):
    before, lines = pd.read_parquet(out / "predictions"), export.read_text().splitlines()
    traces = ["maria", "Jürgen", *before.query("id != '007'")["text_hash"]]
    assert all(trace in all_content(out, export) for trace in traces)
    forget("--ids", "maria", "Jürgen")
    assert [trace for trace in traces if trace in all_content(out, export)] == []
    pd.testing.assert_frame_equal(
        pd.read_parquet(out / "predictions"), before.query("id == '007'").astype({"row": int})
    )
    assert pd.read_parquet(out / "rejected").empty
    assert export.read_text().splitlines() == lines[:2]
    printed = capsys.readouterr().out
    assert "Erased 2 texts" in printed and "3 predictions and 1 reject" in printed
    assert "They came from class.csv, maria.txt" in printed


def test_an_erased_text_stays_erased(scored, forget, predict, inbox, out, export):
    forget("--ids", "maria", "007")
    for flags in [], [], ["--threshold", 0.01]:
        assert predict("--csv", export, *flags) == {"input": 1, "already_rejected": 1}
        assert summary(out)["erased"] == 2
    assert "maria" not in all_content(out, export)
    (inbox / "maria.txt").rename(inbox / "renamed.txt")
    predict("--csv", export)
    assert pd.read_csv(export, dtype=str)["id"].tolist() == ["Jürgen"]


def test_an_erased_text_stays_erased_when_it_is_numbered_anew(scored, forget, predict, inbox, out):
    forget("--ids", "007")
    put(inbox / "class.csv", as_table({"008": TEXT_OF["Russian"]}))
    assert ("scored" in predict(), summary(out)["erased"]) == (False, 1)


def test_another_text_with_an_erased_id_is_scored(scored, forget, predict, inbox):
    forget("--ids", "007")
    put(inbox / "next-class.csv", as_table({"007": TEXT_OF["Spanish"] + " The end."}))
    assert predict()["scored"] == 1


def test_erased_rows_that_a_restored_file_brings_back_are_erased_again(scored, forget, predict, out):
    file = out / "predictions/run-000001.parquet"
    backup = file.read_bytes()
    forget("--ids", "maria")
    file.write_bytes(backup)
    predict()
    assert sorted(pd.read_parquet(out / "predictions")["id"]) == ["007", "Jürgen"]


def test_an_id_as_the_export_shows_it(forget, predict, inbox, out, export):
    put(inbox / "class.csv", as_table({"+4915": TEXT_OF["German"], "4915": TEXT_OF["Russian"]}))
    predict("--csv", export)
    assert pd.read_csv(export)["id"].tolist() == ["'+4915", "4915"]
    forget("--ids", "'+4915")
    assert pd.read_parquet(out / "predictions")["id"].tolist() == ["4915"]
    forget("--ids", "+4915")  # An id that is erased already is no mistake.


def test_of_two_classes_with_one_id_only_that_of_the_source_is_erased(forget, predict, inbox, out):
    put(inbox / "a.csv", as_table({"1": TEXT_OF["German"]}))
    put(inbox / "b.csv", as_table({"1": TEXT_OF["Russian"]}))
    predict()
    with pytest.raises(InputError, match=r"Nothing was erased.*'1' in a\.csv, b\.csv.*--source"):
        forget("--ids", "1")
    assert len(pd.read_parquet(out / "predictions")) == 2
    forget("--ids", "1", "--source", "b.csv")
    with pytest.raises(InputError, match="No row from that --source"):
        forget("--ids", "1", "--source", "A.csv")
    assert predict() == {"input": 1, "already_scored": 1}
    assert pd.read_parquet(out / "predictions")["source"].tolist() == ["a.csv"]


def test_a_file_of_ids_as_windows_or_macos_saves_it(scored, forget, out, tmp_path):
    (tmp_path / "ids.txt").write_bytes("\ufeff007 \r\n\r\nJu\u0308rgen".encode())
    forget("--ids-file", tmp_path / "ids.txt")
    assert set(pd.read_parquet(out / "predictions")["id"]) == {"maria"}
    (tmp_path / "ids.txt").write_text("maria", "utf-16")
    with pytest.raises(InputError, match="cannot be read as UTF-8"):
        forget("--ids-file", tmp_path / "ids.txt")


def test_an_id_that_matches_nothing_is_named_with_status_2(scored, forget, export):
    before = export.stat()
    with pytest.raises(InputError, match="2 ids of those given: '7', 'maria,007'") as raised:
        forget("--ids", "7", "maria,007")
    assert (raised.value.exit_status, export.stat().st_mtime_ns) == (2, before.st_mtime_ns)
    with pytest.raises(InputError, match="1 id of those given: 'mraia'"):
        forget("--ids", "mraia", "007")
    assert set(pd.read_csv(export)["id"]) == {"maria", "Jürgen"}


def test_every_export_is_renewed_and_a_moved_one_can_be_named(scored, forget, predict, export, caplog):
    second, moved = export.with_name("second.csv"), export.with_name("moved.csv")
    predict("--csv", second)
    export.rename(moved)
    forget("--ids", "maria")
    assert "maria" not in second.read_text()
    assert f"the export {export} is gone" in caplog.text
    forget("--ids", "maria", "--csv", moved)
    assert moved.read_text() == second.read_text()


def test_an_export_with_the_users_own_column_is_reported_and_kept(scored, forget, out, export):
    pd.read_csv(export).assign(notes="mine").to_csv(export, index=False)
    with pytest.raises(OutputError, match=r"erased from .*, but not from .*all\.csv"):
        forget("--ids", "maria")
    assert "mine" in export.read_text()
    assert "maria" not in set(pd.read_parquet(out / "predictions")["id"])


def test_a_copy_of_the_folder_leaves_the_originals_export_alone(scored, run, out, export, tmp_path, caplog):
    run("forget", "--out", shutil.copytree(out, tmp_path / "copy"), "--ids", "maria")
    assert "maria" in export.read_text()
    assert "is left as it is" in caplog.text


def test_mistakes_change_nothing(forget, run, out, tfidf_model):
    with pytest.raises(SettingsError, match="needs --ids"):
        forget("--ids", " ")
    with pytest.raises(ModelError, match="does not exist"):
        forget("--ids", "maria")
    assert not out.exists()
    with pytest.raises(ModelError, match="holds the output 'model'"):
        run("forget", "--out", tfidf_model, "--ids", "maria")


def test_what_a_killed_run_has_staged_goes_too(tmp_path):
    out = Location.parse(tmp_path / "out")
    ledgers.add_and_export(out, "a")
    ledgers.staged(ledgers.Ledger(out), "b")
    assert ledgers.ids_anywhere(out) == ["a", "b"]
    ledgers.forget(out, "a")
    assert ledgers.ids_anywhere(out) == []


def test_an_export_that_finishes_another_runs_upload_too_late_erases_its_rows_again(tmp_path, monkeypatch):
    folder_as_store(tmp_path, monkeypatch, deletes_first=False)
    out, copy_to = Location("store://bucket/out"), Location.copy_to

    def killed(*_):
        raise ledgers.Killed

    def stalling(source, target):
        monkeypatch.setattr(Location, "copy_to", copy_to)
        ledgers.forget(out, "b")
        copy_to(source, target)

    monkeypatch.setattr(Location, "copy_to", killed)
    with pytest.raises(ledgers.Killed):
        ledgers.add(out, "ab")
    monkeypatch.setattr(Location, "copy_to", stalling)
    ledgers.export_csv(ledgers.Ledger(out), out.parent / "all.csv", ["x"])
    assert ledgers.both(out) == ledgers.exported(out) == ledgers.ids_anywhere(out) == ["a"]


def test_killed_at_any_step_it_loses_no_other_row_and_can_be_run_again(tmp_path):
    ledgers.check_kills_of_forget(Location.parse(tmp_path))


def test_beside_another_run_it_erases_its_rows_and_no_others(tmp_path):
    ledgers.check_overlaps_of_forget(Location.parse(tmp_path))
