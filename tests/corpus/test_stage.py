import os
from collections import Counter

import pytest

from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.corpus.stage import essay_stage
from nli_spark.errors import InputError, SettingsError
from nli_spark.settings import Settings, read_config

UNTIDY = "l1,text\ngerman,a\nGerman ,b\nGERMAN,c\nthai,d\nthai,e\nThai,f\nUrdu,g\n"


def column(rows, name):
    return [row[name] for row in rows]


def test_labels_that_differ_in_case_or_spaces_are_one(write, staged):
    assert column(staged(write({"a.csv": UNTIDY})), "l1") == ["German"] * 3 + ["thai"] * 3 + ["Urdu"]


def test_typed_variants_of_a_label_are_one_and_a_slip_gets_a_warning(write, staged, caplog):
    table = "l1,fold,text\nGerman,1,a\nGerman.,01,b\nＧｅｒｍａｎ,1E+00,c\nGermna,#REF!,d\n"
    rows = staged(write({"a.csv": table}))
    assert column(rows, "l1") == ["German"] * 3 + ["Germna"]
    assert column(rows, "fold") == ["1"] * 3 + [None]
    assert "'German' and 'Germna' look alike" in caplog.text


def test_l1s_are_kept_by_list_or_by_size(write, staged):
    folder = write({"a.csv": UNTIDY + ",h\n"})
    assert column(staged(folder, keep_l1s=["URDU ", "german"]), "text") == list("abcg")
    assert column(staged(folder, keep_l1s=["Urdu", "Thai"], min_essays=3), "text") == list("def")
    assert len(staged(folder, labelled=False, keep_l1s=["Urdu"])) == 8
    with pytest.raises(InputError, match=r"names 'Tai'.*German \(3\), thai \(3\), Urdu \(1\)"):
        staged(folder, keep_l1s=["Tai"])
    with pytest.raises(InputError, match=r"Lower essays\.min_essays"):
        staged(folder, keep_l1s=["Urdu"], min_essays=2)


def test_splits_and_folds_are_normalised_and_empty_texts_stay(write, staged):
    rows = staged(write({"a.csv": "l1,split,fold,text\nA,Training,1.0,x\nA,validation,1,y\nA,TEST,NA,\n"}))
    assert column(rows, "split") == ["train", "dev", "test"]
    assert column(rows, "fold") == ["1", "1", None]
    assert column(rows, "text") == ["x", "y", ""]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "l1,text\nA,x\n,y\n"}, r"corpus/a.csv, row 3: it has no L1"),
        ({"a.csv": "id,l1,text\n1,A,x\n1,B,y\n"}, r"a.csv, row 3: its id '1' is also that of a.csv, row 2"),
        ({"a.csv": "l1,split,text\nA,extra,x\n"}, r"a.csv, row 2: its split is 'extra'"),
        ({"a.csv": "l1,text\nA,é\n".encode("cp1252")}, r"row 2: it is not in the encoding utf-8.*--encoding"),
        ({"a.csv": "l1,text\n"}, "holds no essays"),
        ({"a.csv": ""}, "holds no essays"),
        ({"German/1.txt": "x", "German/2.docx": "y"}, r"German/2.docx: files of this kind are not read"),
        ({"wrapper/German/1.txt": "x"}, r"1.txt: it has no L1. Put it in a folder <L1>/"),
    ],
)
def test_a_problem_names_file_row_and_cause(write, staged, files, message):
    with pytest.raises(InputError, match=message):
        staged(write(files))


def test_a_folder_gives_l1s_splits_and_ids(write, staged):
    folder = write({"train/German/00012.txt": "x", "Test/Thai/7.txt": "y", "README.txt": "about"})
    assert [(row["id"], row["l1"], row["split"]) for row in staged(folder)] == [
        ("7", "Thai", "test"),
        ("00012", "German", "train"),
    ]
    write({"train/German/7.txt": "z"})
    assert column(staged(folder), "id") == ["Test/Thai/7", "train/German/00012", "train/German/7"]


def test_an_unknown_encoding_is_a_settings_error():
    with pytest.raises(SettingsError, match="such as utf-8"):
        Settings().changed({"essays.encoding": "ansi-ish"})


def test_a_large_corpus_has_several_partitions_and_is_reused_until_it_changes(write, settings, cache, runner):
    folder = write({"a.csv": "l1,text\n" + f"A,{'word ' * 1000}\n" * 500})
    settings = settings.changed({"essays.path": str(folder)})
    stage = essay_stage(settings, cache, labelled=True)
    table = runner.spark.read.parquet((stage.folder / "table").spark_glob)
    assert (table.columns, table.count()) == (TEXT_SCHEMA.names, 500)
    assert table.rdd.getNumPartitions() > 1
    assert essay_stage(settings, cache, labelled=True).folder == stage.folder
    write({"b.csv": "l1,text\nB,more\n"})
    assert essay_stage(settings, cache, labelled=True).details["essays"] == 501


@pytest.mark.real_data
def test_cowsl2h_as_published_needs_only_settings(real_data, staged):
    rows = staged(real_data / "as-published/cowsl2h-famous.F17.csv", **read_config("cowsl2h")["essays"])
    assert Counter(column(rows, "l1")) == {"English": 119, "Spanish": 20, "Mandarin": 11}
    assert rows[0]["author"] == "146362"
    assert rows[0]["text"].startswith("Una persona famosa")


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "count"), [("merlin-german", 606), ("merlin-italian", 754), ("cowsl2h", 3844), ("micusp", 111)]
)
def test_real_tables_are_read_whole_and_lie_far_below_the_limit(real_data, staged, name, count):
    rows = staged(real_data / f"essays/{name}.csv")
    assert len(rows) == count
    assert 5 * max(map(len, column(rows, "text"))) < Settings().essays.max_characters


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        ({"a.csv": "l1,text\nTHA,x\n"}, "a.csv"),
        ({"1.txt": "x", "sheet.csv": "id,l1\n1,THA\n"}, "sheet.csv"),
        ({"responses/original/1.txt": "x", "index-training.csv": "1.txt,P1,THA,low\n"}, "index-training.csv"),
    ],
)
def test_a_corrected_label_is_noticed_though_size_and_time_are_as_they_were(write, staged, files, changed):
    folder = write(files)
    given = {"metadata": str(folder / "sheet.csv")} if "sheet.csv" in files else {}
    assert column(staged(folder, **given), "l1") == ["THA"]
    before = (folder / changed).stat()
    write({changed: files[changed].replace("THA", "URD")})
    os.utime(folder / changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert column(staged(folder, **given), "l1") == ["URD"]


def test_a_file_that_is_only_touched_is_not_read_again(write, stage):
    folder = write({"a.csv": "l1,text\nThai,café\n"})
    first = stage(folder)
    os.utime(folder / "a.csv", (1, 1))
    assert stage(folder).folder == first.folder and first.details["text_bytes"] == 5


def test_several_paths_are_read_in_turn_and_each_file_once(write, staged):
    folder = write(
        {"b/a.csv": "l1,text\nA,x\n", "a/a.csv": "l1,text\nB,y\n", "c/Thai/1.txt": "z", "d.csv": "?"}
    )
    rows = staged([folder / "b/a.csv", folder / "a", folder / "c", folder / "a/a.csv"])
    assert [(row["id"], row["l1"]) for row in rows] == [
        ("b/a.csv:2", "A"),
        ("a/a.csv:2", "B"),
        ("c/Thai/1", "Thai"),
    ]


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("all/train/0.csv", "all/test/0.csv")])
def test_tables_that_are_named_after_two_splits_have_them(write, staged, names):
    folder = write({names[1]: "l1,text\nA,y\n"})
    assert column(staged(folder), "split") == [None]
    write({names[0]: "l1,text\nA,x\n"})
    assert column(staged(folder), "split") == ["test", "train"]
    assert column(staged(folder, where="split=train"), "text") == ["x"]
