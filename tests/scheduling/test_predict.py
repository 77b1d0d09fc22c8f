import shutil
from contextlib import nullcontext

import pandas as pd
import pytest

from nli_spark.errors import OutputError, SettingsError, TooManyRejectsError
from nli_spark.jobs import predict as predict_job
from nli_spark.model.model import Model
from nli_spark.scheduling import runs
from nli_spark.scheduling.schema import PREDICTION_SCHEMA, REJECT_SCHEMA
from nli_spark.storage.location import Location
from tests.scheduling.inboxes import TEXT_OF, put, summary


def test_an_inbox_over_several_runs(predict, inbox, out, spark, tmp_path, monkeypatch):
    table = pd.DataFrame({"id": ["00012", "=1+1", "blank", "long"]})
    table["text"] = [TEXT_OF["German"], TEXT_OF["Russian"], " ", "word " * 100_001]
    put(inbox / "batch.csv", table.to_csv(index=False))
    put(inbox / "a.txt", TEXT_OF["Spanish"])
    twins = pd.DataFrame({"id": "a", "text": TEXT_OF[["Spanish", "German"]]})
    put(inbox / "twin.csv", twins.to_csv(index=False))
    put(inbox / "latin.txt", b"caf\xe9")
    with pytest.raises(TooManyRejectsError, match="4 of 7 new texts"):
        predict()
    assert summary(out)["status"] == "too_many_rejects"
    assert summary(out)["counts"] == {
        "input": 8,
        "scored": 3,
        "rejected": 4,
        "already_scored": 0,
        "already_rejected": 0,
        "repeated": 1,
    }
    first = pd.read_parquet(out / "predictions").set_index("id")
    assert first["predicted"].to_dict() == {"00012": "German", "=1+1": "Russian", "a": "Spanish"}
    assert list(dict(first.loc["a", "scores"])) == list(TEXT_OF.index)
    assert abs(first["time"].max() - pd.Timestamp.now("UTC")) < pd.Timedelta(minutes=30)
    reasons = pd.read_parquet(out / "rejected").set_index("id")["reason"]
    expected = {"blank": "empty", "long": "longer than 500,000", "latin": "--encoding", "a": "in row 2"}
    assert {name: words for name, words in expected.items() if words in reasons[name]} == expected

    with monkeypatch.context() as patch:
        for part in ("annotator", "classifier"):
            patch.setattr(Model, part, property(lambda _: pytest.fail("nothing new needs no model")))
        assert predict() == {"input": 8, "already_scored": 3, "already_rejected": 4, "repeated": 1}
    assert (summary(out)["run"], summary(out)["status"]) == (None, "success")

    # The text of `a` changes, and then changes back.
    (inbox / "twin.csv").unlink()
    put(inbox / "a.txt", TEXT_OF["German"])
    put(inbox / "latin.txt", TEXT_OF["Japanese"])
    assert predict() == {"input": 6, "scored": 2, "already_scored": 2, "already_rejected": 2}
    assert summary(out)["files"] == {"listed": 3, "read": 2}

    put(inbox / "a.txt", TEXT_OF["Spanish"])
    assert predict("--csv", tmp_path / "all.csv")["scored"] == 1
    exported = pd.read_csv(tmp_path / "all.csv", dtype={"id": str})
    assert exported.loc[exported["id"] == "a", ["run", "predicted", "current"]].to_numpy().tolist() == [
        [1, "Spanish", False],
        [2, "German", False],
        [3, "Spanish", True],
    ]
    assert sorted(exported.loc[exported["current"], "id"]) == ["'=1+1", "00012", "a", "latin"]
    assert exported.filter(like="probability_").sum(axis=1).tolist() == pytest.approx([1] * 6)
    for name, schema, rows in ("predictions", PREDICTION_SCHEMA, 6), ("rejected", REJECT_SCHEMA, 4):
        stored = spark.read.parquet(Location.parse(out / name).spark_glob)
        assert (stored.columns, len(stored.collect())) == (schema.names, rows)
    assert not any(TEXT_OF["Spanish"][:40].encode() in file.read_bytes() for file in out.rglob("*.parquet"))


def test_an_empty_inbox_then_an_overtaken_run_then_lost_results(predict, inbox, out, tmp_path, monkeypatch):
    assert predict("--csv", tmp_path / "all.csv") == {}
    assert pd.read_csv(tmp_path / "all.csv").empty
    assert list(pd.read_parquet(out / "rejected")) == REJECT_SCHEMA.names

    # With no lock, as on an object store, a second run starts and ends while the first is at work.
    put(inbox / "a.txt", TEXT_OF["German"])
    stage_predictions = runs.stage_predictions

    def overtaken(*arguments):
        monkeypatch.setattr(runs, "stage_predictions", stage_predictions)
        put(inbox / "a.txt", TEXT_OF["Russian"])
        assert predict() == {"input": 1, "scored": 1}
        stage_predictions(*arguments)

    monkeypatch.setattr(runs, "stage_predictions", overtaken)
    monkeypatch.setattr(predict_job, "taking_turns", lambda _: nullcontext())
    assert predict() == {"input": 1, "already_scored": 1}
    assert pd.read_parquet(out / "predictions")["predicted"].tolist() == ["Russian"]

    # Results that were removed are made again. Here the table cannot be written at first.
    shutil.rmtree(out / "predictions")
    (out / "predictions").write_text("in the way")
    rejects = {file: file.read_bytes() for file in (out / "rejected").iterdir()}
    with pytest.raises(OutputError, match=r"Cannot write to .*scored"):
        predict()
    assert {file: file.read_bytes() for file in (out / "rejected").iterdir()} == rejects
    (out / "predictions").unlink()
    predict()
    assert pd.read_parquet(out / "predictions")["predicted"].tolist() == ["Russian"]


def test_an_output_that_cannot_be_made_is_refused(predict, out):
    out.write_text("a file")
    with pytest.raises(OutputError, match="Cannot write to"):
        predict()
    assert out.read_text() == "a file"


def test_the_export_replaces_no_file_of_the_users(predict, tmp_path, out):
    (tmp_path / "mine.csv").write_text("id,text\n")
    with pytest.raises(OutputError, match=r"mine\.csv exists, and nli-spark did not write it"):
        predict("--csv", tmp_path / "mine.csv")
    assert not out.exists()


def test_a_revision_stays_current_when_all_is_scored_again(predict, inbox, tmp_path, caplog):
    caplog.set_level("INFO")
    export = tmp_path / "all.csv"
    put(inbox / "original.csv", pd.DataFrame({"id": [7], "text": TEXT_OF["German"]}).to_csv(index=False))
    predict("--csv", export)
    pd.read_csv(export).to_csv(export, sep=";", encoding="utf-8-sig", index=False)  # as Excel saves it
    put(inbox / "corrected.csv", pd.DataFrame({"id": [7], "text": TEXT_OF["Russian"]}).to_csv(index=False))
    predict()
    assert predict("--threshold", 0.01, "--csv", export)["scored"] == 2
    assert pd.read_csv(export).query("current")[["run", "source"]].to_numpy().tolist() == [
        [3, "corrected.csv"]
    ]
    assert "Scoring" in caplog.text and TEXT_OF["German"][:20] not in caplog.text
    pd.read_csv(export).assign(notes="mine").to_csv(export, index=False)
    with pytest.raises(OutputError, match="did not write it"):
        predict("--csv", export)


@pytest.mark.parametrize("flag", ["--out", "--work", "--csv"])
def test_results_may_not_go_into_the_inbox(predict, inbox, flag):
    with pytest.raises(SettingsError, match="would read it as essays"):
        predict(flag, inbox / "results")


def test_a_change_to_the_sheet_alone_is_seen(predict, inbox, tmp_path):
    put(inbox / "a.txt", TEXT_OF["German"])
    put(inbox / "b.txt", TEXT_OF["German"] + " The end.")
    flags = ["--metadata", tmp_path / "sheet.csv", "--where", "consent=yes"]
    put(tmp_path / "sheet.csv", "id,consent\na,yes\nb,no\n")
    assert predict(*flags)["scored"] == 1
    put(tmp_path / "sheet.csv", "id,consent\na,yes\nb,yes\n")
    assert predict(*flags) == {"input": 2, "scored": 1, "already_scored": 1}
