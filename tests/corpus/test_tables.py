import io
import json
import re
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from nli_spark.corpus import tables


def workbook(**sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def as_bytes(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_json_lines_take_any_key_order_and_numbers(write, read):
    lines = '{"ID": 12, "Text": "one", "fold": 1.0}\r\n\r\n'
    lines += '{"text": "two", "id": "00012", "l1": null, "fold": NaN}\n'
    rows = read(write({"a.jsonl": "\ufeff" + lines}))
    assert [(row["id"], row["text"], row["fold"], row["row"]) for row in rows] == [
        ("12", "one", "1", 1),
        ("00012", "two", None, 3),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "cut sho', "not a whole JSON object"),
        ('"a string"', "not a whole JSON object"),
        ("[" * 100_000, "not a whole JSON object"),
        ('{"body": "x"}', "no column 'text' among 'body'"),
        ('{"text": ["a", "b"]}', "a list or an object"),
        ('{"text": "half \\ud83d"}', "surrogate"),
        ('{"text": null}', "the text is empty"),
    ],
    ids=range(7),
)
def test_a_bad_json_line_is_one_problem(write, read, line, cause):
    first, bad, last = read(write({"a.jsonl": f'{{"text": "a"}}\n{line}\n{{"text": "b"}}\n'}))
    assert (first["text"], bad["row"], last["text"]) == ("a", 2, "b")
    assert cause in bad["problem"]


def test_a_json_array_is_refused_once(write, read):
    [row] = read(write({"a.json": json.dumps([{"text": "a"}, {"text": "b"}], indent=2)}))
    assert "not JSON Lines" in row["problem"]


def test_parquet_as_spark_writes_it(write, read):
    folder = write({"_SUCCESS": "", ".part-0.parquet.crc": "x"})
    columns = {"Id": [7.0, None], "TEXT": ["one", "two"], "prompt": pa.array(["p", "q"]).dictionary_encode()}
    pq.write_to_dataset(pa.table(columns | {"l1": ["Old French"] * 2, "other": [[1], [2]]}), folder, ["l1"])
    first, second = read(folder)
    assert (first["id"], first["text"], first["l1"], first["prompt"]) == ("7", "one", "Old French", "p")
    assert second["id"].endswith(".parquet:2")


def test_a_workbook_reads_as_excel_shows_it(write, read):
    book = workbook(
        Legend=[["text", "the essay"]],
        Essays=[
            ["Spring essays"],
            [],
            ["ID", " L1", "Text", "prompt"],
            [12, "German", "one_x000D_\ntwo", datetime(2024, 3, 1)],
            [],
            [13.0, "Thai", "NA"],
            [14, "Thai", "#NAME?"],
        ],
    )
    book["Essays"]["A4"].number_format = "00000"
    rows = read(write({"a.xlsx": as_bytes(book), "~$a.xlsx": "lock"}))
    assert [(row["id"], row["text"], row["prompt"], row["row"], row["problem"]) for row in rows] == [
        ("00012", "one\ntwo", "2024-03-01", 4, None),
        ("13", "NA", None, 6, None),
        ("14", "", None, 7, "the text is empty"),
    ]


def test_two_sheets_of_essays_are_ambiguous(write, read):
    sheet = [["l1", "text"], ["Thai", "words"]]
    [row] = read(write({"a.xlsx": as_bytes(workbook(Spring=sheet, Autumn=sheet))}))
    assert "'Spring', 'Autumn' all hold essays" in row["problem"]


def test_a_workbook_may_not_expand_without_bound(write, read, monkeypatch):
    plain = as_bytes(workbook(Essays=[["text"], ["words"]]))
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(plain)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            doctype = b'<!DOCTYPE x [<!ENTITY a "aaaa">]>' * name.endswith("sheet2.xml")
            target.writestr(name, doctype + source.read(name))
    assert "XML entities" in read(write({"a.xlsx": changed.getvalue()}))[0]["problem"]
    monkeypatch.setattr(tables, "MAX_WORKBOOK_BYTES", 1000)
    assert "unpacks to over" in read(write({"a.xlsx": plain}))[0]["problem"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
@pytest.mark.parametrize("content", [b"", b"PK\3\4 PAR1 cut short"])
def test_a_damaged_binary_table_is_one_problem(write, read, name, content):
    [row] = read(write({name: content}))
    assert (row["source"], row["row"]) == (name, None)
    assert "not a whole" in row["problem"]


def test_a_workbook_with_an_unknown_compression_is_a_problem(write, read):
    content = io.BytesIO()
    openpyxl.Workbook().save(content)
    damaged = re.sub(rb"(?s)(PK\x01\x02.{6})\x08", lambda found: found[1] + b"\x63", content.getvalue())
    [row] = read(write({"a.xlsx": damaged}))
    assert "not a whole, unencrypted Excel workbook" in row["problem"]


def test_a_merged_cell_gives_its_value_to_each_of_its_rows(write, read):
    rows = [["ann", "Thai", "a"], [None, None, "b"], ["bo", None, "c"], [], [None, "Urdu", "d"]]
    book = workbook(Notes=[["Spring"], ["Ours"]], Essays=[["Class 7"], ["author", "l1", "text"], *rows])
    for merged in ("A1:C1", "A3:A4", "B3:B6", "A5:A6", "C5:C6"):
        book["Essays"].merge_cells(merged)
    book["Notes"].merge_cells("A5:A7")
    assert [(row["author"], row["l1"], row["text"]) for row in read(write({"a.xlsx": as_bytes(book)}))] == [
        ("ann", "Thai", "a"),
        ("ann", "Thai", "b"),
        ("bo", "Thai", "c"),
        (None, "Urdu", "d"),
    ]


@pytest.mark.parametrize("gap", [[], [[]]])
def test_a_survey_tools_workbook_has_a_second_header_row(write, read, gap):
    book = workbook(Sheet0=[["StartDate", "text"], *gap, ["Start Date", "Your day?"], ["today", "Fine."]])
    assert [row["text"] for row in read(write({"a.xlsx": as_bytes(book)}))] == ["Fine."]


@pytest.mark.parametrize("columns", [{}, {"l1": "label"}])
def test_hugging_faces_parquet_has_its_labels_names_and_its_splits(write, read, columns):
    features = {"label": {"names": ["Thai", "Urdu"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    folder = write({"README.md": "A card."})
    for name, labels in {"train-00000-of-00001-5f3a": [1, 0], "test-00000-of-00001": [0, -1]}.items():
        table = pa.table({"text": ["a", "b"], "label": labels}, metadata=metadata)
        pq.write_table(table, folder / f"{name}.parquet")
    assert [(row["split"], row["l1"]) for row in read(folder, columns=columns)] == [
        ("test", "Thai"),
        ("test", None),
        ("train", "Urdu"),
        ("train", "Thai"),
    ]
