import csv
import gzip
import io
import lzma
import random
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from nli_spark.corpus import text_files

HEADER = ["id", "l1", "text"]
ROWS = [
    ["00012", "German", 'He said "no"; then, he left.\nA second\tline about Müller.'],
    ["2", "Old French", "NA"],
    ["3e5", "German", "=1+1"],
]


def saved(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def cells(rows):
    assert [row["problem"] for row in rows] == [None] * len(rows)
    return [[row[name] for name in HEADER] for row in rows]


CLEAN = saved([HEADER, *ROWS])
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": saved([HEADER, *ROWS], delimiter=";"),
    "tabs": saved([HEADER, *ROWS], delimiter="\t"),
    "bars": saved([HEADER, *ROWS], delimiter="|"),
    "all quoted with a BOM": "\ufeff" + saved([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": saved([[], HEADER, ROWS[0], [], ["", " ", ""], *ROWS[1:], []]),
    "title": saved([["Essays, spring; all classes", "", ""], [], ["text"], HEADER, *ROWS], delimiter=";"),
    "title with quotes": '"Our" essays\n' + CLEAN,
    "Excel's hint": "sep=;\n" + saved([HEADER, *ROWS], delimiter=";"),
    "untidy header": saved([[" ID", "L1 ", "\u00a0Text"], *ROWS]),
    "untidy labels": saved([HEADER, *([f" {i} ", l1.replace(" ", "\u00a0 ") + " ", t] for i, l1, t in ROWS)]),
    "spaces after commas": CLEAN.replace(",German,", ", German, "),
    "other columns": saved([[*reversed(row), "two\nlines"] for row in [HEADER, *ROWS]]),
    "empty columns": saved([["", *row, "", ""] for row in [HEADER, *ROWS]]),
    "joined tables": saved([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("variant", AS_SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(write, read, variant):
    assert cells(read(write({"essays.csv": AS_SAVED[variant]}) / "essays.csv")) == ROWS


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a.CSV.gz", gzip.compress),
        ("a.csv.xz", lzma.compress),
        ("a.csv.zst", lambda b: pa.compress(b, "zstd", True)),
    ],
)
def test_a_compressed_table_is_read_and_a_cut_one_is_a_problem(write, read, name, compress):
    packed = compress(CLEAN.encode())
    assert cells(read(write({name: packed}))) == ROWS
    assert "is whole" in read(write({name: packed[:-12]}))[-1]["problem"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(',;\t|"\n a\\\0\v\u2028😀').map("<{}>".format), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_any_delimiter(write, read, texts, delimiter):
    table = saved([["text", "l1"], *([text, "A"] for text in texts)], delimiter=delimiter)
    lines = table.split("\n")[1:-1]
    is_ambiguous = len(lines) > len(texts) and all(line.count("\t") == 1 for line in lines if line)
    assume(not (delimiter == "\t" and is_ambiguous))
    assert [row["text"] for row in read(write({"a.csv": table}))] == texts


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_flag_and_the_problem_says_so(write, read, encoding):
    folder = write({"essays.csv": CLEAN.encode(encoding)})
    assert "--file-encoding essays.csv=cp1252" in read(folder)[0]["problem"]
    assert cells(read(folder, encoding=encoding)) == ROWS


def test_a_tsv_written_without_quoting_keeps_its_quotes(write, read):
    rows = read(write({"a.tsv": 'id\ttext\n1\t"Hello," she said.\n2\t"Open\n3\tplain\n'}))
    assert [row["text"] for row in rows] == ['"Hello," she said.', '"Open', "plain"]


def test_in_a_table_of_one_column_commas_belong_to_the_text(write, read):
    rows = read(write({"a.csv": 'text\nOne, two; three\n"Four,\nfive"\n'}))
    assert [(row["id"], row["text"]) for row in rows] == [
        ("a.csv:2", "One, two; three"),
        ("a.csv:3", "Four,\nfive"),
    ]


@pytest.mark.parametrize("header", ["id,text", "id,text,,"])
def test_a_ragged_row_is_a_problem_and_the_rest_is_read(write, read, header):
    rows = read(write({"a.csv": f"Title\n{header}\n1,one, unquoted\n2,fine\nTotal\n4,\n"}))
    assert [(row["row"], row["text"]) for row in rows] == [(3, ""), (4, "fine"), (5, ""), (6, "")]
    assert "the header has 2 cells and this row has 3" in rows[0]["problem"]
    assert "this row has 1" in rows[2]["problem"]
    assert rows[3]["problem"] == "the text is empty"


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "bad",
    [
        '"never closed',
        '"a "bare" quote"',
        '"a "bare" quote\n\nThen, a second paragraph; and\na third"',
        '"cut short\nin its second, and last; paragraph',
    ],
)
def test_a_stray_quote_costs_its_own_row(write, read, bad, delimiter):
    rows = [["id", "text"], ["1", "fine"], ["2", bad], ["3", "plain"], ["4", '"two,\nlines"'], ["5", "last"]]
    found = read(write({"a.csv": "".join(delimiter.join(row) + "\n" for row in rows)}))
    assert [row["text"] for row in found] == ["fine", "", "plain", "two,\nlines", "last"]
    assert (found[1]["row"], found[1]["weight"]) == (3, 1)
    assert "quote that does not close" in found[1]["problem"]


def test_damaged_rows_in_a_run_all_count(write, read):
    *bad, good = read(write({"a.csv": "id,text\n" + '1,"a "b" c"\n' * 4 + "5,fine\n"}))
    assert (sum(row["weight"] for row in bad), good["text"]) == (4, "fine")


def test_a_ragged_row_leaves_the_quotes_of_an_unquoted_tsv_as_they_are(write, read):
    rows = read(write({"a.tsv": 'id\ttext\n1\t"Hello," she said.\n2\ta\ttab\n3\t"Bye"\n'}))
    assert [row["text"] for row in rows] == ['"Hello," she said.', "", '"Bye"']


def test_a_quoted_tsv_whose_texts_have_line_breaks_and_tabs_is_not_taken_for_unquoted(write, read):
    texts = ['He said "no".', "a\ttab", "One.\n\nTwo."]
    for chosen in (texts, texts[:2], texts[::2]):
        table = saved([["id", "text"], *enumerate(chosen)], delimiter="\t")
        assert [row["text"] for row in read(write({"a.tsv": table}))] == chosen


def test_a_column_may_have_one_of_several_names(write, read):
    folder = write({"a.csv": "language,text\nThai,a\n", "b.csv": "languages,text\nUrdu,b\n"})
    assert [row["l1"] for row in read(folder, columns={"l1": ["language", "languages"]})] == ["Thai", "Urdu"]


def test_a_tsv_whose_quotes_may_join_its_rows_is_refused(write, read):
    [row] = read(write({"a.tsv": 'id\ttext\n1\tx\n2\t"Life is short.\n3\tMy TV is 32"\n'}))
    assert row["problem"].startswith("row 3 opens a quote")


def test_a_text_cut_by_an_unquoted_line_break_is_a_problem(write, read):
    rows = read(write({"a.csv": "id,text,l1\n1,First paragraph\nSecond paragraph,de\n2,fine,de\n"}))
    assert [row["text"] for row in rows] == ["", "", "fine"]


def test_a_cell_that_reads_text_is_no_header(write, read):
    [row] = read(write({"a.csv": "id,type,essay\n1,file,First\n2,text,Second\n3,text,Third\n"}))
    assert "no column 'text' among 'id', 'type', 'essay'" in row["problem"]


def test_a_missing_or_doubled_column_is_named_without_quoting_an_essay(write, read):
    secret = "A private essay that is longer than any column name."
    files = {
        "a.csv": f"id;essay\n1;{secret}\n",
        "b.csv": f"1,Dear Sir, this is private,{secret}\n",
        "c.csv": "Text,text\na,b\n",
    }
    missing, headless, doubled = (row["problem"] for row in read(write(files)))
    assert "no column 'text' among 'id', 'essay'" in missing
    assert "essays.columns.text=NAME" in missing
    assert "private" not in headless
    assert "two columns named 'text'" in doubled


def test_a_column_map_renames_reassigns_and_ignores(write, read):
    folder = write({"a.csv": "id,Native  Language,essay,fold\n7,Thai,words,1\n"})
    [row] = read(folder, columns={"text": "Essay", "l1": "native_language", "author": "id", "fold": ""})
    assert (row["id"], row["author"], row["l1"], row["text"], row["fold"]) == (
        "a.csv:2",
        "7",
        "Thai",
        "words",
        None,
    )
    [row] = read(folder, columns={"text": "essay", "l1": "mother tongue"})
    assert "no column 'mother tongue'" in row["problem"]


def test_a_long_text_is_rejected_alone_and_so_is_a_long_line(write, read, monkeypatch):
    folder = write({"a.csv": f"id,text\n1,{'a' * 500_000}\n2,{'a' * 500_001}\n3,short\n"})
    longest, too_long, short = read(folder)
    assert (len(longest["text"]), short["text"]) == (500_000, "short")
    assert "longer than 500,000 characters" in too_long["problem"]
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 1000)
    *long_lines, short = read(folder)
    assert "longer than 1,000 characters" in long_lines[0]["problem"]
    assert (sum(row["weight"] for row in long_lines), short["text"]) == (2, "short")


def test_a_long_quoted_cell_is_not_called_an_unclosed_quote(write, read, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 1000)
    cell = "One more line, and another.\n" * 100
    long, short = read(write({"a.csv": f'id,text\n1,"{cell}"\n2,short\n'}))
    assert "longer than 1,000" in long["problem"] and "quote" not in long["problem"]
    assert (long["row"], long["weight"], short["row"], short["text"]) == (2, 1, 3, "short")


@pytest.mark.parametrize(
    "more_header",
    [
        [["Response ID", "Your L1?", "Tell us\nof your day"], ['{"ImportId":"_recordId"}'] * 3],
        [["Pupil", "Your L1?", "Your day"], [], ['{"ImportId":"QID1"}'] * 3],
        [["Response ID", "Your L1?", "Your day"]],
        [["", "Response", "Open-Ended Response"]],
    ],
)
def test_a_survey_tools_further_header_rows_are_no_essays(write, read, more_header):
    assert cells(read(write({"a.csv": saved([HEADER, *more_header, *ROWS])}))) == ROWS


def test_a_header_is_read_whole_however_long(write, read):
    others = [f"feature number {number}" for number in range(10_000)]
    table = saved([[*others, *HEADER], *([*[0] * len(others), *row] for row in ROWS)])
    assert cells(read(write({"a.csv": table}))) == ROWS


def test_backslashes_before_quotes_are_a_setting_that_the_problem_names(write, read):
    folder = write({"a.csv": 'id,text\n1,"He said \\"no, thanks\\"."\n'})
    assert "--set essays.backslash_escapes=true" in read(folder)[0]["problem"]
    assert [row["text"] for row in read(folder, backslash_escapes=True)] == ['He said "no, thanks".']


def test_any_text_survives_sparks_own_csv_writer(spark, read, tmp_path):
    choose = random.Random(0).choices
    texts = ["<" + "".join(choose('a ,\n"\\', k=size % 7)) + ">" for size in range(300)]
    rows = spark.createDataFrame([(text, "A") for text in texts], "text string, l1 string")
    rows.coalesce(1).write.csv(str(tmp_path / "written"), header=True)
    assert [row["text"] for row in read(tmp_path / "written", backslash_escapes=True)] == texts
