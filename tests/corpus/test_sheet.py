import json
import os
from collections import Counter

import pytest
from openpyxl import Workbook

from nli_spark.corpus.discovery import essay_files
from nli_spark.corpus.metadata import settings_for_test
from nli_spark.corpus.reading import read_essays
from nli_spark.corpus.stage import essay_stage
from nli_spark.errors import InputError, SettingsError
from nli_spark.settings import EssaySettings, Settings, read_config

FILTERED = "they do not match essays.where"
NO_ROW = "they have no row in the metadata"
NO_TEXT = "their rows in the metadata have no text"
TEXTS = {"texts/007.txt": "Seven.", "texts/a.1.txt": "One.", "texts/B.txt": "Two."}
SHEET = "id,l1,level\n007,Thai,B1\na.1,Urdu,B2\nB,Thai,C1\n"


@pytest.fixture
def corpus(write):
    """The folder and the settings that read it, with the sheet inside the folder."""

    def with_sheet(sheet=SHEET, name="sheet.csv", texts=TEXTS, **settings):
        folder = write({**texts, name: sheet})
        return {"path": folder, "metadata": str(folder / name), **settings}

    return with_sheet


def labels(rows):
    return {row["text"]: row["l1"] for row in rows}


@pytest.mark.parametrize(
    "ids",
    [
        ("007", "a.1", "B"),
        ("007.txt", "a.1.txt", "B.txt"),
        ("texts/007", ".\\texts\\a.1.txt", "texts/B.txt"),
        ("7", " a.1 ", "b.TXT"),
        ("7.0", "A.1", "b"),
    ],
)
def test_a_row_names_its_file_in_any_usual_way(corpus, staged, ids):
    rows = staged(**corpus("id,l1\n{},Thai\n{},Urdu\n{},thai\n".format(*ids)))
    assert labels(rows) == {"Seven.": "Thai", "One.": "Urdu", "Two.": "Thai"}
    assert sorted(row["id"] for row in rows) == ["007", "B", "a.1"]


def test_a_sheet_may_be_any_table_with_its_own_headers(corpus, staged):
    table = [["File", "Mother tongue"], [7, "Thai"], ["a.1", "Urdu"], ["B", "Thai"]]
    columns = {"id": "file", "l1": "mother tongue", "author": "file"}
    as_json = "".join(json.dumps(dict(zip(table[0], row, strict=True))) + "\n" for row in table[1:])
    as_text = "Our pupils\r\n" + "".join(f"{name}\t{l1}\r\n" for name, l1 in table)
    for name, content in {"s.jsonl": as_json, "s.txt": as_text, "s.xlsx": b""}.items():
        given = corpus(content, name, columns=columns)
        if not content:
            book = Workbook()
            for row in table:
                book.active.append(row)
            book.save(given["metadata"])
        rows = staged(**given | {"path": given["path"] / "texts"})
        assert [(row["l1"], row["author"]) for row in rows] == [("Thai", "7"), ("Thai", "B"), ("Urdu", "a.1")]


def test_texts_with_no_row_and_rows_with_no_text_are_counted_and_named(corpus, details):
    found = details(**corpus("id,l1\n007,Thai\na.1,Urdu\ngone,Thai\nlost,Urdu\n,Thai\n"))
    assert (found["essays"], found["left_out"]) == (2, {NO_ROW: 1, NO_TEXT: 2})
    assert found["warnings"] == [
        "1 texts have no row in sheet.csv: texts/B.txt.",
        "2 rows of sheet.csv have no text: gone, lost.",
        "1 rows of sheet.csv are not used: 6. In row 6, it has no id.",
    ]


def test_scoring_keeps_a_text_with_no_row_and_knows_of_files_that_it_does_not_read_now(corpus, caplog):
    given = corpus("id,level\n007,B1\na.1,B2\ngone,C1\n", columns={"proficiency": "level"})
    settings = EssaySettings(**given | {"path": str(given["path"])})
    [batch] = read_essays(settings, essay_files(settings)[:2])
    assert (batch["text"].to_pylist(), batch["proficiency"].to_pylist()) == (["Seven.", "Two."], ["B1", None])
    assert "no row in sheet.csv: texts/B.txt." in caplog.text and "have no text: gone." in caplog.text


@pytest.mark.parametrize(
    ("where", "texts"),
    [
        (["Level=b1"], {"Seven."}),
        (["level=B1", "level=C1"], {"Seven.", "Two."}),
        (["level!=B1", "l1=Thai"], {"Two."}),
        (["proficiency = B2"], {"One."}),
    ],
)
def test_a_filter_chooses_rows_and_the_others_are_counted(corpus, staged, details, read, where, texts):
    given = corpus(SHEET + "gone,Urdu,A1\n", where=where, columns={"proficiency": "level"})
    assert labels(staged(**given)).keys() == labels(read(**given)).keys() == texts
    assert details(**given)["left_out"] == {FILTERED: 3 - len(texts)}


def test_a_filter_works_on_any_table_and_on_a_folders_labels(write, staged):
    folder = write(
        {"a.csv": "l1,year,text\nA,2020,x\nA,2021,y\nA,,z\n", "texts/A/1.txt": "1", "texts/B/2.txt": "2"}
    )
    assert list(labels(staged(folder / "a.csv", where=["year!=2020", "year!="]))) == ["y"]
    assert list(labels(staged(folder / "texts", where="l1=B"))) == ["2"]
    with pytest.raises(InputError, match="no column 'year' for --where"):
        staged(folder / "texts", where="year=2020")
    with pytest.raises(InputError, match=r"Every essay .* is left out: 3 as they do not match"):
        staged(folder / "a.csv", where="year=1999")
    with pytest.raises(SettingsError, match="COLUMN=VALUE"):
        Settings().changed({"essays.where": ["year"]})


def test_a_tables_rows_are_joined_by_their_ids(corpus, staged):
    given = corpus(
        "id,tongue\n1,Thai\n2,Urdu\n", texts={"a.csv": "id,text\n2,Two.\n1,One.\n"}, columns={"l1": "tongue"}
    )
    assert labels(staged(**given)) == {"One.": "Thai", "Two.": "Urdu"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sheet": "file,l1\n007,Thai\n"}, r"no column 'id' among 'file', 'l1'.*essays.columns.id=NAME"),
        ({"sheet": "id,l1\n1,Thai\n"}, r"Every essay .* is left out.*essays.columns.id=NAME"),
        ({"sheet": SHEET + "007,Urdu,B1\n"}, "row 2 of sheet.csv and row 5 give it different values"),
        ({"sheet": SHEET.replace("Urdu", "Türk").encode("cp1252")}, "row 3 of .* --file-encoding sheet.csv="),
        ({"texts": TEXTS | {"copy/B.txt": "Other."}}, "fits both .*copy/B.txt and .*texts/B.txt"),
        ({"where": "level=A1"}, "No row of .* has level=A1. Its level has 'B1', 'B2', 'C1'"),
        ({"where": "grade=A1"}, "no column 'grade' among 'id', 'l1', 'level'"),
        ({"name": "sheet.docx"}, "is no table"),
        ({"metadata": "absent.csv"}, "absent.csv does not exist. Check the path of --metadata"),
    ],
)
def test_a_sheet_that_cannot_be_joined_says_why(corpus, staged, changes, message):
    with pytest.raises(InputError, match=message):
        staged(**corpus(**changes))


def test_a_changed_sheet_is_noticed(corpus, staged):
    assert labels(staged(**corpus()))["One."] == "Urdu"
    given = corpus(SHEET.replace("Urdu", "Dari"), texts={})
    os.utime(given["metadata"], (1, 1))
    assert labels(staged(**given))["One."] == "Dari"


@pytest.mark.real_data
def test_merlin_as_published_gives_the_texts_of_the_headline_table(real_data, staged):
    merlin = real_data / "as-published/merlin"
    settings = read_config("merlin-italian")["essays"] | {
        "metadata": str(merlin / "metadata_ratings_indicators.csv")
    }
    published, extract = staged(merlin, **settings), staged(real_data / "essays/merlin-italian.csv")
    assert Counter(row["l1"] for row in published) == {
        "German": 440,
        "Hungarian": 135,
        "Polish": 101,
        "French": 78,
    }
    assert {row["id"]: row for row in published} == {row["id"]: row | {"fold": None} for row in extract}


@pytest.mark.parametrize(
    ("files", "rows", "l1"),
    [
        ({"test/2.txt": "Two."}, "1,Thai\n2,Urdu\n", "Urdu"),
        ({"test/1.txt": "Two."}, "train/1.txt,Thai\ntest/1.txt,Urdu\n", "Urdu"),
        ({"test/Dari/1.txt": "Two."}, "1,Thai\n", "Dari"),
        ({"test/a.csv": "id,l1,text\n1,Dari,Two.\n"}, "1,Thai\n", "Dari"),
    ],
)
def test_the_sheet_describes_a_test_folder_too_unless_that_has_labels(write, read, files, rows, l1):
    folder = write({"train/1.txt": "One.", "sheet.csv": f"id,l1\n{rows}", **files})
    training = EssaySettings(path=str(folder / "train"), metadata=str(folder / "sheet.csv"))
    assert labels(read(**settings_for_test(training, str(folder / "test")).model_dump())) == {"Two.": l1}


def test_one_sheet_for_training_and_test_leaves_out_only_the_rows_that_neither_has(write, cache):
    folder = write({"train/1.txt": "One.", "test/2.txt": "Two.", "s.csv": "id,l1\n1,Thai\n2,Urdu\n3,Dari\n"})
    paths = {"essays.path": "train", "essays.metadata": "s.csv", "evaluate.test": "test"}
    training = Settings().changed({name: str(folder / path) for name, path in paths.items()})
    test = training.model_copy(update={"essays": settings_for_test(training.essays, str(folder / "test"))})
    found = essay_stage(training, cache, labelled=True).details
    assert (found["left_out"], found["warnings"]) == ({NO_TEXT: 1}, ["1 rows of s.csv have no text: 3."])
    found = essay_stage(test, cache, labelled=True, to_test=True).details
    assert (found["left_out"], found["warnings"]) == ({}, [])
    write({"test/1.txt": "Another."})
    with pytest.raises(InputError, match=r"fits both .*test/1\.txt and .*train/1\.txt"):
        essay_stage(training, cache, labelled=True)
