import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nli_spark.errors import InputError
from tests.invented import invented_essays

PAIRS = [('"Well", he said, and left the room.', "Swiss_German"), ("We meet at the station at six.", "Thai")]
LINE = {"text-label": "{0}\t{1}", "label-text": "{1}\t{0}", "fasttext": "__label__{1} {0}"}


def saved(form, pairs=PAIRS, end="\n"):
    return "".join(LINE[form].format(*pair) + end for pair in pairs)


def pairs_of(rows):
    return [(row["text"], row["l1"]) for row in rows]


@pytest.mark.parametrize("form", LINE)
@pytest.mark.parametrize("name", ["train.txt", "gold.tsv", "task.train", "train.txt.gz"])
def test_a_shared_tasks_file_gives_a_text_and_a_label_for_each_line(write, staged, form, name):
    content = ("\ufeff" + saved(form, end="\r\n") + "\r\n").encode()
    rows = staged(
        write({name: gzip.compress(content) if name.endswith(".gz") else content}) / name, format=form
    )
    assert pairs_of(rows) == PAIRS
    assert [row["id"] for row in rows] == [f"{name}:1", f"{name}:2"]


@pytest.mark.parametrize("form", LINE)
@pytest.mark.parametrize("name", ["a.txt", "a.tsv"])
@pytest.mark.parametrize("wrong", [None, "lines", "text-label", "label-text"])
def test_such_a_file_is_never_read_in_another_way(write, read, form, name, wrong):
    if wrong != form:
        [row] = read(write({name: saved(form)}), format=wrong)
        assert f"Give --format {form}" in row["problem"]


def test_a_file_of_many_lines_is_one_essay_only_on_request(write, read):
    content = "This is one of many sentences.\n" * 150
    folder = write({"test.txt": content})
    [refused] = read(folder / "test.txt")
    assert "--format lines" in refused["problem"] and refused["weight"] > 100
    assert len(read(folder, format="lines")) == 150
    assert [row["text"] for row in read(folder / "test.txt", format="essay")] == [content.strip()]
    write({"Thai/long.txt": content * 3, "long.txt": content * 3})
    assert [row["source"] for row in read(folder) if row["problem"]] == ["long.txt"]


def test_many_lines_are_not_one_essay_for_an_empty_line_after_each(write, read):
    [row] = read(write({"test.txt": "This is one of many sentences.\r\r\n" * 400}))
    assert "--format lines" in row["problem"]


@pytest.mark.parametrize("form", ["text-label", "label-text"])
def test_a_header_is_no_text(write, read, form):
    [row] = read(write({"a.tsv": saved(form, [("Text", "Label"), *PAIRS])}), format=form)
    assert "leave out --format" in row["problem"]


def test_a_file_of_lines_is_a_table(write, inspect):
    found, _ = inspect(write({"a.txt": saved("fasttext")}), "--format", "fasttext")
    assert found["layout"] == "table"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,"\u2028\x85\f'), min_size=1))
def test_each_line_gives_one_row_in_order_even_if_it_is_empty(write, read, lines):
    rows = read(write({"a.txt": "".join(f"{line}\n" for line in lines)}), format="lines")
    assert [(row["row"], row["text"]) for row in rows] == [
        (n, line.strip()) for n, line in enumerate(lines, 1)
    ]
    assert [row["problem"] for row in rows] == [
        None if line.strip() else "the text is empty" for line in lines
    ]


def test_a_tab_within_a_text_belongs_to_it_and_a_third_column_is_refused(write, read):
    pairs = [*PAIRS, ("A tab\tin a text", "Urdu")]
    for form in ("text-label", "label-text"):
        assert pairs_of(read(write({"a.txt": saved(form, pairs)}), format=form)) == pairs
    [row] = read(write({"a.txt": "1\tOne text\tThai\n2\tAnother\tUrdu\n"}), format="text-label")
    assert "Give it a header" in row["problem"]


def test_a_test_file_may_lack_its_labels_and_a_single_line_may_not(write, read, staged):
    folder = write({"a.txt": "One text.\nAnother.\n"})
    assert pairs_of(read(folder, format="text-label")) == [("One text.", None), ("Another.", None)]
    with pytest.raises(InputError, match="row 1: it has no L1 in the format text-label"):
        staged(folder, format="text-label")
    write({"a.txt": saved("text-label") + "the rest of a text\n"})
    assert "it has no label" in read(folder, format="text-label")[2]["problem"]


@pytest.mark.parametrize("form", LINE)
def test_a_title_above_labelled_lines_is_no_text(write, read, form):
    title, *rows = read(write({"a.txt": "Our essays\nSpring\n" + saved(form, PAIRS * 2)}), format=form)[1:]
    assert "it has no label" in title["problem"] and pairs_of(rows) == PAIRS * 2


@pytest.mark.parametrize("delimiter", ",;")
def test_a_label_after_another_delimiter_is_not_scored_as_text(write, read, delimiter):
    [row] = read(write({"a.txt": f"We meet at six.{delimiter}Thai\n" * 12}), format="text-label")
    assert "it is a table" in row["problem"]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_quotes_are_no_part_of_a_text_and_the_writers_are(write, read, quoting):
    content = io.StringIO()
    csv.writer(content, delimiter="\t", quoting=quoting).writerows(PAIRS)
    folder = write({"a.txt": content.getvalue() + '"Come here"\tUrdu\n'})
    assert pairs_of(read(folder, format="text-label")) == [*PAIRS, ('"Come here"', "Urdu")]


def test_a_bad_line_costs_that_line(write, read):
    content = b"One __label__a\n__label__a __label__b Two\n__label__a caf\xe9\n__label__b Four\n"
    one, two, three, four = read(write({"a.txt": content}), format="fasttext")
    assert pairs_of([one, four]) == [("One", "a"), ("Four", "b")]
    assert "several labels" in two["problem"] and "not in the encoding" in three["problem"]


def test_from_a_tasks_files_to_its_labels_and_macro_f1(run, write, tmp_path, capsys):
    train, test = invented_essays(each=6), invented_essays(each=2, seed=1)[::-1]
    gold = saved("text-label", zip(test["text"], test["l1"], strict=True))
    folder = write(
        {
            "train.txt": saved("text-label", zip(train["text"], train["l1"], strict=True)),
            "gold.txt": gold,
            "test.txt": "".join(f"{line}\n" for line in test["text"]),
        }
    )
    model, labelled = tmp_path / "model", ("--format", "text-label")
    run("train", "--essays", folder / "train.txt", *labelled, "--system", "tfidf", "--out", model)
    capsys.readouterr()
    run("identify", "--model", model, "--essays", folder / "test.txt", "--format", "lines", "--labels")
    assert capsys.readouterr().out.splitlines() == list(test["l1"])
    run("evaluate", "--model", model, "--essays", folder / "gold.txt", *labelled, "--out", tmp_path / "out")
    assert json.loads((tmp_path / "out/metrics.json").read_text())["macro_f1"] == 1
