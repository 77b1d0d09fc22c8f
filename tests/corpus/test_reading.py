import logging
import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.discovery import essay_files
from nli_spark.corpus.reading import EssayReader, read_essays
from nli_spark.errors import InputError
from nli_spark.settings import EssaySettings

SENTENCE = "1\tHello\thello\tINTJ\tUH\t_\t0\troot\t_\t_\n\n"


def at(path):
    return EssaySettings(path=str(path))


def test_an_inbox_is_read_whole_and_what_cannot_be_read_is_reported(write, read, caplog):
    caplog.set_level(logging.INFO)
    folder = write(
        {
            "_first.TXT": "\ufeffOne\r\ntwo\r\n",
            "may/batch.csv": "id,text\nx,three\n",
            "may/empty.txt": " \n",
            "may/latin.txt": "café".encode("cp1252"),
            "may/long.txt": "a" * 5000,
            "scan.docx": b"PK",
            "README.md": "About",
            **dict.fromkeys([".DS_Store", ".git/a.txt", "__MACOSX/a.txt", "b.txt.part", "b.txt~"], "hidden"),
        }
    )
    rows = {row["id"]: row for row in read(folder, max_characters=100)}
    assert list(rows) == ["_first", "x", "may/empty", "may/latin", "may/long", "scan.docx"]
    assert (rows["_first"]["text"], rows["x"]["source"], rows["x"]["row"]) == ("One\ntwo", "may/batch.csv", 2)
    assert rows["may/empty"]["problem"] == "the text is empty"
    assert "--encoding" in rows["may/latin"]["problem"]
    assert "longer than 100" in rows["may/long"]["problem"]
    assert "not read" in rows["scan.docx"]["problem"]
    assert "README.md" in caplog.text


def test_some_of_the_files_read_as_they_do_among_all(write, read):
    folder = write({"a.txt": "one", "deep/b.txt": "two", "c.csv": "text\nthree\n"})
    settings = at(folder)
    files = essay_files(settings)
    one_by_one = [
        row for file in files for batch in read_essays(settings, [file]) for row in batch.to_pylist()
    ]
    assert one_by_one == read(folder)
    assert [row["source"] for row in one_by_one] == [file.source for file in files]


def test_a_file_that_vanishes_after_the_listing_is_a_problem(write):
    settings = at(write({"a.txt": "one"}))
    files = essay_files(settings)
    files[0].entry.location.delete()
    [batch] = read_essays(settings, files)
    assert "missing" in batch["problem"][0].as_py()


def test_a_name_that_is_not_utf8_is_escaped(write, read):
    [row] = read(write({os.fsdecode(b"caf\xe9.txt"): "words"}))
    assert (row["id"], row["text"]) == ("caf\\udce9", "words")


def test_an_empty_folder_has_no_files_and_a_missing_one_is_an_error(tmp_path):
    assert essay_files(at(tmp_path)) == []
    with pytest.raises(InputError, match="absent does not exist"):
        essay_files(at(tmp_path / "absent"))


def test_a_link_back_to_a_folder_above_is_not_followed(write, read):
    folder = write({"deep/a.txt": "one"})
    (folder / "deep/up").symlink_to(folder)
    assert [row["id"] for row in read(folder)] == ["deep/a"]


def test_batches_are_bounded_by_characters(write):
    folder = write({"a.csv": "text\n" + f"{'a' * 400_000}\n" * 7})
    assert [batch.num_rows for batch in read_essays(at(folder))] == [3, 3, 1]


def test_conllu_has_an_essay_for_each_document(write, read):
    many = f"# newdoc id = first\n# l1 = Thai\n{SENTENCE * 2}# newdoc\n{SENTENCE}# newdoc id = bad\n1 Hello\n"
    rows = read(write({"German/7.conllu": f"# newdoc id = doc1\n{SENTENCE}", "many.conllu": many}))
    assert [(row["id"], row["l1"], row["form"], row["text"].count("Hello")) for row in rows] == [
        ("German/7", "German", "conllu", 1),
        ("first", "Thai", "conllu", 2),
        ("many.conllu:7", None, "conllu", 1),
        ("bad", None, "conllu", 0),
    ]
    assert "not valid CoNLL-U" in rows[3]["problem"]


def test_a_setting_says_that_texts_are_tokenized(write, read):
    folder = write({"a.conllu": SENTENCE, "b.txt": "Hello !", "c.csv": "text\nHello !\n"})
    assert [row["form"] for row in read(folder)] == ["conllu", "raw", "raw"]
    assert [row["form"] for row in read(folder, tokenized=True)] == ["conllu", "tokenized", "tokenized"]


def test_plain_layouts_have_names(write, inspect):
    folder = write({"a.csv": "text\none\n", "German/1.txt": "two"})
    assert [inspect(path)[0]["layout"] for path in (folder / "a.csv", folder)] == ["table", "folder"]


def test_a_link_that_leads_nowhere_is_a_problem_and_the_rest_is_read(write, read):
    folder = write({"a.txt": "One."})
    (folder / "gone.txt").symlink_to("nowhere.txt")
    (folder / "loop.txt").symlink_to("loop.txt")
    assert [(row["id"], bool(row["problem"])) for row in read(folder)] == [
        ("a", False),
        ("gone", True),
        ("loop", True),
    ]


@pytest.mark.parametrize("name", ["İSMAİL.txt", "İSMAİL.TXT", "İSMAİL.conllu"])
def test_an_id_is_its_files_name_in_any_alphabet(write, read, name):
    assert [row["id"] for row in read(write({name: SENTENCE if "conllu" in name else "Hi."}))] == ["İSMAİL"]


def test_a_task_reads_a_file_from_its_copy(write, read, tmp_path):
    folder = write({"sheet.csv": "id,l1\n3,Thai\n"})
    table = pa.table({"id": list("123456"), "text": list("abcdef")})
    pq.write_table(table, folder / "a.parquet")
    sheet = {"metadata": str(folder / "sheet.csv")}
    settings, whole = EssaySettings(path=str(folder), **sheet), read(folder, **sheet)
    [file] = essay_files(settings)
    reader, file = pickle.loads(pickle.dumps((EssayReader(settings, [file]), file)))
    copy = (folder / "a.parquet").rename(tmp_path / "a.parquet")
    [batch] = reader.batches(file, copy, layers=set())
    assert batch.to_pylist() == whole and whole[2]["l1"] == "Thai"
