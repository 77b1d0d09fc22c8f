import csv

import pandas as pd

from nli_spark.storage.exports import write_csv
from nli_spark.storage.location import Location


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    ids = ["=1+1", "@SUM(A1)", " -2", "\t=3", "00012", 'a,"b"\nc', None]
    frames = [pd.DataFrame({"id": ids, "=score": -1.5}), pd.DataFrame({"id": ["last"], "=score": 2.0})]
    write_csv(frames, Location.parse(tmp_path / "out.csv"))
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "'=score"]
    assert [row[0] for row in rows] == [
        "'=1+1",
        "'@SUM(A1)",
        "' -2",
        "'\t=3",
        "00012",
        'a,"b"\nc',
        "",
        "last",
    ]
    assert rows[0][1] == "-1.5"


def test_no_formula_starts_where_a_spreadsheet_splits_on_semicolons(tmp_path):
    write_csv([pd.DataFrame({"id": ["x"], "source": ["a;=1+1;b\n@c"]})], Location.parse(tmp_path / "out.csv"))
    assert pd.read_csv(tmp_path / "out.csv")["source"].tolist() == ["a;'=1+1;b\n'@c"]
