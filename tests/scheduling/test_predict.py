import shutil
import subprocess
import sys
from contextlib import nullcontext

import pandas as pd
import pytest

from nli_spark.corpus.reading import read_essays
from nli_spark.errors import OutputError, TooManyRejectsError
from nli_spark.jobs import scoring as predict_job
from nli_spark.model.model import Model
from nli_spark.model.scorer import Scorer
from nli_spark.storage.location import Location
from tests.scheduling.inboxes import TEXT_OF, as_table, put, summary


def test_an_inbox_over_several_runs(predict, inbox, out, tmp_path, monkeypatch):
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

    predict("--accept-rejects")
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
    assert not any(TEXT_OF["Spanish"][:40].encode() in file.read_bytes() for file in out.rglob("*.parquet"))


def test_an_empty_inbox_then_an_overtaken_run_then_lost_results(predict, inbox, out, tmp_path, monkeypatch):
    assert predict("--csv", tmp_path / "all.csv") == {}
    assert pd.read_csv(tmp_path / "all.csv").empty
    assert list(pd.read_parquet(out / "rejected")) == [
        *("id", "reason", "duplicate_id", "source", "row"),
        *("text_hash", "context_hash", "model", "run", "time"),
    ]

    # With no lock, as on an object store, a second run starts and ends while the first is at work.
    put(inbox / "a.txt", TEXT_OF["German"])
    answer_table = Scorer.answer_table

    def overtaken(*arguments):
        monkeypatch.setattr(Scorer, "answer_table", answer_table)
        put(inbox / "a.txt", TEXT_OF["Russian"])
        assert predict() == {"input": 1, "scored": 1}
        answer_table(*arguments)

    monkeypatch.setattr(Scorer, "answer_table", overtaken)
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


def test_an_export_that_a_spreadsheet_saved_is_ours_and_one_with_notes_is_not(predict, inbox, export):
    put(inbox / "a.txt", TEXT_OF["German"])
    predict("--csv", export)
    pd.read_csv(export).to_csv(export, sep=";", encoding="utf-8-sig", index=False)  # as Excel saves it
    predict("--threshold", 0.01, "--csv", export)
    assert pd.read_csv(export)["current"].tolist() == [False, True]
    pd.read_csv(export).assign(notes="mine").to_csv(export, index=False)
    with pytest.raises(OutputError, match="did not write it"):
        predict("--csv", export)


@pytest.mark.parametrize("flag", ["--out", "--work", "--csv"])
def test_results_may_not_go_into_the_inbox(predict, inbox, flag):
    with pytest.raises(OutputError, match="would read it as essays"):
        predict(flag, inbox / "results")


def test_a_change_to_the_sheet_alone_is_seen(predict, inbox, tmp_path):
    put(inbox / "a.txt", TEXT_OF["German"])
    put(inbox / "b.txt", TEXT_OF["German"] + " The end.")
    flags = ["--metadata", tmp_path / "sheet.csv", "--where", "consent=yes"]
    put(tmp_path / "sheet.csv", "id,consent\na,yes\nb,no\n")
    assert predict(*flags)["scored"] == 1
    put(tmp_path / "sheet.csv", "id,consent\na,yes\nb,yes\n")
    assert predict(*flags) == {"input": 2, "scored": 1, "already_scored": 1}


def test_the_number_of_files_does_not_grow_with_the_runs(predict, inbox, out, export):
    counts = []
    for number in range(4):
        put(inbox / f"{number}.txt", TEXT_OF["German"])
        assert predict("--csv", export)["scored"] == 1
        counts.append(len(list(out.rglob("*"))))
    assert len(set(counts[1:])) == 1
    assert len(pd.read_parquet(out / "predictions")) == 4


def test_the_log_has_no_text(predict, inbox, caplog):
    caplog.set_level("DEBUG", "nli_spark")
    put(inbox / "class.csv", as_table({"1": TEXT_OF["German"], "2": ""}))
    predict("--accept-rejects")
    assert "Rejected 1 text" in caplog.text and TEXT_OF["German"][:20] not in caplog.text


@pytest.mark.integration
def test_spark_gives_the_same_tables(predict, inbox, out, tmp_path, spark, monkeypatch):
    def on_the_driver(settings, files, layers):
        read_by_driver.extend(file.source for file in files)
        return read_essays(settings, files, layers)

    read_by_driver = []
    on_spark = ["--out", tmp_path / "spark", "--set", "spark.min_seconds=0"]
    table = pd.DataFrame({"id": ["1", "2", "2", "3"], "author": "ana", "text": [*TEXT_OF[:3], ""]})
    put(inbox / "latin [1].csv", b"caf\xe9")
    put(inbox / "_hidden from Spark.csv", as_table({"4": TEXT_OF["German"]}))
    for rows in 3, 4:
        put(inbox / "class.csv", table[:rows].to_csv(index=False))
        put(inbox / f"{rows}.txt", TEXT_OF["Spanish"])
        predict("--accept-rejects")
        with monkeypatch.context() as patch:
            patch.setattr("nli_spark.scheduling.inbox.read_essays", on_the_driver)
            predict("--accept-rejects", *on_spark)
    assert read_by_driver == ["3.txt", "_hidden from Spark.csv", "4.txt"]
    for name, rows in ("predictions", 5), ("rejected", 3), ("writers", 1):
        here, there = (
            pd.read_parquet(folder / name).drop(columns="time", errors="ignore")
            for folder in (out, tmp_path / "spark")
        )
        pd.testing.assert_frame_equal(here, there)
        assert spark.read.parquet(Location.parse(out / name).spark_glob).count() == len(here) == rows


@pytest.mark.integration
def test_a_run_with_nothing_new_loads_no_heavy_library(predict, tfidf_model, inbox, out, export):
    put(inbox / "a.txt", TEXT_OF["German"])
    predict("--csv", export)
    flags = ["--model", tfidf_model, "--essays", inbox, "--out", out, "--csv", export]
    command = [sys.executable, "-X", "importtime", "-m", "nli_spark", "predict", *flags]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pyarrow" in imported
    assert imported & {"numba", "pandas", "pyspark", "scipy"} == set()


@pytest.mark.integration
def test_spark_reads_a_text_on_each_line(predict, inbox, out):
    put(inbox / "lines.txt", "".join(" ".join(text.split()) + "\n" for text in TEXT_OF))
    predict("--format", "lines", "--set", "spark.min_seconds=0")
    found = pd.read_parquet(out / "predictions")
    assert found["predicted"].tolist() == TEXT_OF.index.tolist()
    assert found["id"].tolist() == [f"lines.txt:{row}" for row in (1, 2, 3, 4)]
