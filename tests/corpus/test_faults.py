"""What each kind of fault costs, in every format."""

import gzip
import io
import json
import os
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from nli_spark.corpus import tables, text_files
from nli_spark.corpus.discovery import visible_files
from nli_spark.corpus.reading import read_essays
from nli_spark.errors import InputError
from nli_spark.settings import EssaySettings
from nli_spark.storage.location import Location

TEXTS = [f"Essay {number} is about a café, and it is short." for number in range(300)]


def as_parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def as_workbook(rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def saved_as(name, texts, column="text"):
    """`texts` are bytes, so that one can be of another encoding."""
    if name.endswith(".parquet"):
        return as_parquet({column: pa.array(texts).view(pa.string())})
    if name.endswith(".xlsx"):
        return as_workbook([[column], *([text.decode()] for text in texts)])
    start, line = {
        "csv": (f"id,{column}\n", b'%d,"%s"\n'),
        "tsv": (f"id\t{column}\n", b"%d\t%s\n"),
        "txt": (f"id\t{column}\r\n", b"%d\t%s\r\n"),
        "jsonl": ("", b'{"id": %d, "' + column.encode() + b'": "%s"}\n'),
        "conllu": ("", b"# newdoc id = %d\n1\t%s\t_\t_\t_\t_\t_\t_\t_\t_\n\n"),
    }[name.split(".")[1]]
    content = start.encode() + b"".join(line % row for row in enumerate(texts))
    return gzip.compress(content) if name.endswith(".gz") else content


def problems(rows):
    return [row for row in rows if row["problem"]]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.tsv", "a.txt", "a.jsonl", "a.parquet", "a.conllu"])
@pytest.mark.parametrize("at", [0, 250])
def test_a_bad_byte_costs_its_own_row(write, read, name, at):
    texts = [text.encode() for text in TEXTS]
    clean = read(write({name: saved_as(name, texts)}))
    texts[at] = TEXTS[at].encode("cp1252")
    rows = read(write({name: saved_as(name, texts)}))
    bad = rows.pop(at)
    assert (bad["row"], bad["weight"], bad["text"]) == (clean.pop(at)["row"], 1, "")
    assert "not in the encoding utf-8" in bad["problem"]
    assert rows == clean and not problems(rows)


def test_half_a_character_of_utf16_costs_its_own_row(write, read):
    content = "id,text\n1,one\n2,t\ud800o\n3,three\n".encode("utf-16", "surrogatepass")
    assert [row["text"] for row in read(write({"a.csv": content}), encoding="utf-16")] == ["one", "", "three"]


@pytest.mark.parametrize("first", ["[1, 2]", "{"])
def test_a_bad_first_json_line_costs_that_line(write, read, first):
    assert [row["text"] for row in read(write({"a.jsonl": f'{first}\n{{"text": "b"}}\n'}))] == ["", "b"]


def test_a_json_line_past_the_limit_costs_that_line(write, read, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 100)
    rows = read(write({"a.jsonl": saved_as("a.jsonl", [b"a", b"b" * 350, b"c"])}))
    assert [(row["row"], row["text"]) for row in rows] == [(1, "a"), (2, ""), (3, "c")]
    assert "longer than 100" in rows[1]["problem"]


def test_a_damaged_row_group_costs_its_own_rows(write, read):
    content = bytearray(as_parquet({"text": TEXTS}, row_group_size=100, use_dictionary=False))
    start = pq.read_metadata(io.BytesIO(content)).row_group(1).column(0).data_page_offset
    content[start : start + 40] = b"\xff" * 40
    rows = read(write({"a.parquet": bytes(content)}))
    assert [row["text"] for row in rows] == [*TEXTS[:100], "", *TEXTS[200:]]
    assert (rows[100]["weight"], rows[101]["row"]) == (100, 201)
    assert "rows 101 to 200 are damaged" in rows[100]["problem"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.jsonl", "a.parquet"])
def test_a_table_with_no_text_column_weighs_as_its_rows(write, read, name):
    rows = read(write({name: saved_as(name, [text.encode() for text in TEXTS], column="essay")}))
    assert (problems(rows), sum(row["weight"] for row in rows)) == (rows, 300)


@pytest.mark.parametrize(("name", "weight"), [("a.zip", 20), ("a.xlsx", 20), ("a.docx", 1)])
def test_an_archive_or_a_damaged_workbook_weighs_by_its_size(write, read, name, weight):
    assert [row["weight"] for row in read(write({name: b"\n" * 20_000}))] == [weight]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl", "a.conllu"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_file_in_utf16_weighs_as_its_rows_and_names_the_cause(write, read, name, encoding):
    rows = read(write({name: saved_as(name, [b"Some plain words."] * 40).decode().encode(encoding)}))
    assert all("not in the encoding" in row["problem"] for row in rows)
    assert sum(row["weight"] for row in rows) == 40


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.jsonl", "a.conllu", "a.parquet", "a.xlsx"])
def test_an_empty_file_is_named(write, read, name):
    [row] = read(write({name: b""}))
    assert row["source"] == name and row["problem"]


def test_an_empty_table_does_not_stop_training(write, details):
    found = details(write({"a.csv": "l1,text\nA,x\n", "b.csv": ""}))
    assert (found["essays"], found["warnings"]) == (1, ["b.csv is an empty file."])


@pytest.mark.parametrize(
    "table",
    ["id\ttext\n1\tOne.\n", 'Class 7\n\nid;text\n1;"One."\n', "name,Text\nAnn,One.\n", "text|l1\nOne.|Thai"],
)
def test_a_table_saved_as_text_is_read_as_a_table(write, read, table):
    assert [row["text"] for row in read(write({"a.txt": table}))] == ["One."]


@pytest.mark.parametrize(
    "table",
    [
        "1\tAnn\tMy first essay, in short.\n2\tBo\tThe second.\n",
        'pupil,essay\nAnn,"My first essay, in short."\nBo,The second.\n',
        '1;"My first\nessay.";de\n2;The second.;fr\n3;The third.;de\n',
        "text\nMy first essay.\nThe second.\n",
        json.dumps({"text": "One."}) + "\n",
    ],
)
def test_a_table_saved_as_text_whose_texts_cannot_be_told_is_rejected(write, read, table):
    [row] = read(write({"a.txt": table}))
    assert "Rename it" in row["problem"]


@pytest.mark.parametrize(
    "essay",
    [
        "\tAn indented paragraph.\n\tAnother one.\n\tAnd a third.",
        "1.\tFirst, I eat.\n2.\tThen, I run.\n3.\tLast, I sleep.",
        "Dear Ann,\nHello, how are you?\nWell, I am fine.\nYes, really.\nBye, Bo",
        "I like tea,it is good\nI like milk,it is white\nI like you,you are kind",
        "We call, text, and mail.\nWe eat, run, and sleep.",
        "Firstly,we save time\nSecondly,we rest\nThirdly,we read\nFinally,we sleep",
        pytest.param("A hard-wrapped line\nof a long paper, and\nits end.\n\n" * 60, id="long"),
        "To:\tAnn\nFrom:\tBo\nCome soon.",
    ],
)
def test_prose_is_not_taken_for_a_table(write, read, essay):
    assert [row["text"] for row in read(write({"a.txt": essay}))] == [essay.strip()]


def test_the_advice_gives_one_file_its_encoding_and_leaves_the_others_alone(write, read):
    folder = write({"a.txt": "città", "old [1]/it's.txt": "città".encode("cp1252"), "z.txt": "\ufeffcittà"})
    [bad] = problems(read(folder))
    advised = shlex.split(bad["problem"].partition("--file-encoding ")[2].partition(" (--")[0])
    for patterns in (advised, ["old*/*.txt=cp1252"], ["*.txt=cp1252", "a.txt=utf-8", "corpus/z.txt=utf-8"]):
        given = {"path": str(folder), "encodings": patterns}
        batches = read_essays(EssaySettings(**given))
        assert [text for batch in batches for text in batch["text"].to_pylist()] == ["città"] * 3


def test_a_pipe_and_a_closed_folder_are_one_reject_each(write, read, monkeypatch):
    folder = write({"a.txt": "One.", "closed/b.txt": "Two.", "z.txt": "Three."})
    os.mkfifo(folder / "pipe.csv")
    listdir = os.listdir

    def refuse_one(path):  # No permission stops root, as whom tests may run.
        if path.endswith("closed"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refuse_one)
    one, closed, pipe, three = read(folder)
    assert (one["text"], three["text"]) == ("One.", "Three.")
    assert (closed["source"], pipe["source"]) == ("closed", "pipe.csv")
    assert "cannot be listed" in closed["problem"] and "a pipe" in pipe["problem"]
    with pytest.raises(InputError, match="closed: the folder cannot be listed"):
        visible_files(Location.parse(folder), "--background")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.conllu"])
def test_piled_up_accents_are_refused(write, read, name):
    piled, plain = read(write({name: saved_as(name, [("a" + "\u0301\u0323" * 40_000).encode(), b"b"])}))
    assert "combining marks in a row" in piled["problem"] and plain["problem"] is None


def test_a_value_that_a_dictionary_repeats_is_held_once(write, read):
    huge = pa.DictionaryArray.from_arrays([0] * 200 + [1], ["a" * 5_000_000, "short"])
    folder = write(
        {"a.parquet": as_parquet({"text": huge, "prompt": huge}, compression="zstd", store_schema=False)}
    )
    usual, counting = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    pa.set_memory_pool(counting)
    try:
        rows = [(row["text"], "longer than" in (row["problem"] or "")) for row in read(folder)]
    finally:
        pa.set_memory_pool(usual)
    assert rows == [("", True)] * 200 + [("short", False)]
    assert 0 < counting.max_memory() < 200_000_000


def test_a_row_group_that_unpacks_past_the_limit_is_not_unpacked(write, read, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_BYTES", 100)
    monkeypatch.setattr(tables, "LONGEST_CELL", 10)
    [row] = read(write({"a.parquet": as_parquet({"text": TEXTS})}))
    assert row["weight"] == 300 and "unpack to over" in row["problem"]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_reads_the_same_in_any_of_its_encodings(write, read, encoding):
    content = as_parquet({"text": [*TEXTS, None]}, use_dictionary=False, column_encoding=encoding)
    assert [row["text"] for row in read(write({"a.parquet": content}))] == [*TEXTS, ""]
