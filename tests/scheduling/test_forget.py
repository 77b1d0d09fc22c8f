import shutil

import pandas as pd
import pytest

from nli_spark.errors import InputError, ModelError, OutputError, SettingsError
from nli_spark.storage.location import Location
from tests.scheduling import ledgers
from tests.scheduling.inboxes import TEXT_OF, as_table, put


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


def test_predict_carries_on_and_scores_again_only_what_is_still_in_the_input(
    scored, forget, predict, inbox, export
):
    forget("--ids", "maria", "007")
    (inbox / "maria.txt").unlink()
    assert predict("--csv", export) == {"input": 2, "scored": 1, "already_rejected": 1}
    assert pd.read_csv(export, dtype=str)["id"].tolist() == ["Jürgen", "007"]


def test_a_file_of_ids_as_windows_or_macos_saves_it(scored, forget, out, tmp_path):
    (tmp_path / "ids.txt").write_bytes("\ufeff007 \r\n\r\nJu\u0308rgen".encode())
    forget("--ids-file", tmp_path / "ids.txt")
    assert set(pd.read_parquet(out / "predictions")["id"]) == {"maria"}
    (tmp_path / "ids.txt").write_text("maria", "utf-16")
    with pytest.raises(InputError, match="cannot be read as UTF-8"):
        forget("--ids-file", tmp_path / "ids.txt")


def test_an_unknown_id_is_named_and_erases_nothing(scored, forget, export, caplog):
    before = export.stat()
    forget("--ids", "7", "maria,007")
    assert "no row has these 2 ids: '7', 'maria,007'" in caplog.text
    assert export.stat().st_mtime_ns == before.st_mtime_ns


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
    ledgers.forget(out, "b")
    assert ledgers.ids_anywhere(out) == ["a"]


def test_killed_at_any_step_it_loses_no_other_row_and_can_be_run_again(tmp_path):
    ledgers.check_kills_of_forget(Location.parse(tmp_path))


def test_beside_another_run_it_erases_its_rows_and_no_others(tmp_path):
    ledgers.check_overlaps_of_forget(Location.parse(tmp_path))
