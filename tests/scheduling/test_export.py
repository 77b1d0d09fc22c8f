import pandas as pd
import pytest

from nli_spark.errors import OutputError
from nli_spark.scheduling import export as exporting
from tests.scheduling.inboxes import TEXT_OF, as_table, put


@pytest.fixture
def first_export(predict, inbox, export):
    put(inbox / "first.csv", as_table({"a": TEXT_OF["German"], "b": TEXT_OF["Russian"]}))
    predict("--csv", export)
    return export.read_text()


def test_it_is_not_written_when_it_would_not_change(first_export, predict, inbox, export):
    before = export.stat()
    predict("--csv", export)
    put(inbox / "blank.txt", " ")
    assert predict("--csv", export, "--max-rejected", 1)["rejected"] == 1
    assert (export.stat().st_ino, export.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_new_texts_extend_it_to_what_a_new_export_would_be(first_export, predict, inbox, export, monkeypatch):
    def reading_only_new_runs(files, runs, columns):
        assert 1 not in runs, "no earlier row has changed"
        return read_runs(files, runs, columns)

    read_runs = exporting.read_runs
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "read_runs", reading_only_new_runs)
        put(inbox / "c.txt", TEXT_OF["Spanish"])
        predict()
        put(inbox / "more.csv", as_table({"d": TEXT_OF["Japanese"]}))
        predict("--csv", export)
    predict("--csv", export.with_name("anew.csv"))
    assert export.read_text() == export.with_name("anew.csv").read_text()
    assert pd.read_csv(export)["current"].tolist() == [True] * 4


def test_a_text_that_is_now_rejected_is_no_longer_current(first_export, predict, inbox, export):
    put(inbox / "first.csv", as_table({"a": "", "b": TEXT_OF["Russian"]}))
    predict("--csv", export, "--max-rejected", 1)
    assert pd.read_csv(export)["current"].tolist() == [False, True]


def test_one_that_was_removed_or_cut_short_is_made_again(first_export, predict, export):
    export.unlink()
    predict("--csv", export)
    assert export.read_text() == first_export
    export.write_text(first_export[:-20])
    predict("--csv", export)
    assert export.read_text() == first_export


@pytest.mark.parametrize("name", ["predictions/all.csv", "summary.json"])
def test_it_may_not_go_among_the_results(predict, out, name):
    with pytest.raises(OutputError, match="lies among the results"):
        predict("--csv", out / name)


def test_a_rewritten_export_and_table_keep_their_modes(first_export, predict, inbox, out, export):
    table = out / "predictions/run-000001.parquet"
    assert [file.stat().st_mode & 0o777 for file in (export, table)] == [0o600, 0o600]
    for file in export, table:
        file.chmod(0o640)
    put(inbox / "c.txt", TEXT_OF["Spanish"])
    predict("--csv", export)
    assert [file.stat().st_mode & 0o777 for file in (export, table)] == [0o640, 0o640]
