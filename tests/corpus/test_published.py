"""Each corpus here is invented, in the layout of the real one."""

import pytest

from nli_spark.corpus import published
from nli_spark.corpus.discovery import discover
from nli_spark.errors import InputError
from nli_spark.settings import EssaySettings

TOEFL11 = {
    "ETS/docs/notes.txt": "Not an essay.",
    "ETS/data/text/prompts/P1.txt": "Not an essay.",
    "ETS/data/text/index.csv": "\ufeffFilename,Prompt,Language,Score Level\r\n"
    "00012.txt,P1,DEU,high\r\n7.txt,P2,ZHO,low\r\n8.txt,P1,TEL,medium\r\n",
    "ETS/data/text/index-training.csv": "00012.txt,P1,DEU,high\n",
    "ETS/data/text/index-dev.csv": "7.txt,P2,ZHO,low\n",
    "ETS/data/text/index-test.csv": "8.txt,P1,medium\n",
    **{f"ETS/data/text/responses/original/{name}.txt": f"Essay {name}." for name in ("00012", "7", "8")},
    **{f"ETS/data/text/responses/tokenized/{name}.txt": f"Essay {name} ." for name in ("00012", "7", "8")},
}
NLI2013 = {
    "NLI_2013_Training_Data/index-training.csv": "1.txt,P1,GER,high\n",
    "NLI_2013_Training_Data/tokenized/1.txt": "One .\nTwo .\n",
    "NLI_2013_Development_Data/index-dev.csv": "2.txt,P2,CHI\n",
    "NLI_2013_Development_Data/tokenized/2.txt": "Three .",
    "NLI_2013_Test_Data/index_test_public_with_L1s.csv": "3.txt,P3,FRE,low\n",
    "NLI_2013_Test_Data/tokenized/3.txt": "Four .",
}
FOLDS = "NLI_2013_Test_Data/folds_ids_public.csv"
SCRIPT = """<?xml version="1.0" encoding="UTF-8"?>
<learner><head sortkey="x"><candidate><personnel><language>Catalan</language></personnel></candidate><text>
<answer1><question_number>1</question_number><exam_score>3.2</exam_score><coded_answer>
  <p>I <NS type="TV"><i>have <NS type="S"><i>writen</i><c>written</c></NS></i><c>wrote</c></NS> to
     <NS type="MD"><c>the <NS><i>inner</i></NS></c></NS> boss &amp; you.</p>
  <p>Yours</p>
</coded_answer></answer1>
<answer2><question_number>4</question_number><coded_answer><p>Second.</p></coded_answer></answer2>
</text></head></learner>"""


def fields(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def name_of(path):
    return discover(EssaySettings(path=str(path)), labelled=True).layout


@pytest.mark.parametrize(
    "inner", ["", "ETS", "ETS/data", "ETS/data/text", "ETS/data/text/index.csv", "ETS/data/text/responses"]
)
def test_toefl11_from_any_of_its_paths(write, staged, inner):
    path = write(TOEFL11) / inner
    assert name_of(path) == "toefl11"
    assert fields(staged(path), "id", "l1", "prompt", "proficiency", "split", "fold", "form", "text") == [
        ("00012", "DEU", "P1", "high", "train", None, "tokenized", "Essay 00012 ."),
        ("7", "ZHO", "P2", "low", "dev", None, "tokenized", "Essay 7 ."),
        ("8", "TEL", "P1", "medium", "test", None, "tokenized", "Essay 8 ."),
    ]


def test_toefl11s_originals_are_read_on_request_and_a_changed_index_is_noticed(write, staged):
    path = write(TOEFL11) / "ETS/data/text/responses/original"
    assert fields(staged(path), "l1", "form", "text", "fold")[1] == ("ZHO", "raw", "Essay 7.", None)
    write({"ETS/data/text/folds_ids_public.csv": "7.txt,4,test\n"})
    assert fields(staged(path), "fold") == [(None,), ("4",), (None,)]


def test_a_text_that_the_index_lists_is_not_lost_silently(write, staged):
    path = write({name: text for name, text in TOEFL11.items() if not name.endswith("/7.txt")})
    with pytest.raises(InputError, match=r"tokenized/7\.txt: the file is missing"):
        staged(path)


def test_an_index_that_went_through_a_spreadsheet_is_read_by_its_header_or_refused(write, staged):
    index = "Language;Score Level;Filename;Prompt\n"
    index += "DEU;high;00012.txt;P1\nZHO;low;7.txt;P2\nTEL;low;8.txt;P1\n"
    path = write(TOEFL11 | {"ETS/data/text/index.csv": index})
    assert fields(staged(path), "l1", "prompt") == [("DEU", "P1"), ("ZHO", "P2"), ("TEL", "P1")]
    write({"ETS/data/text/index-dev.csv": "Development\n7.txt;P2;ZHO;low\n"})
    assert [split for [split] in fields(staged(path), "split")][1] == "dev"
    write({"ETS/data/text/index-dev.csv": "7.txt;P2;ZHO;low\nP1;TEL;low\n"})
    with pytest.raises(InputError, match=r"index-dev\.csv is not as it was published.*row 2 does not name"):
        staged(path)


def test_a_folder_named_responses_is_not_toefl11(write, read):
    path = write({"responses/original/1.txt": "One.", "2.txt": "Two."})
    assert (name_of(path), len(read(path))) == ("folder", 2)


@pytest.mark.parametrize(
    "folds",
    ["1.txt,1,test\n2.txt,1,train\n1.txt,10,train\n2.txt,10,test\n", "1.txt,1,train\n2.txt,10,test\n"],
)
def test_the_2013_task_has_its_splits_and_folds(write, staged, folds):
    path = write(NLI2013 | {FOLDS: folds})
    assert name_of(path) == "nli2013"
    assert sorted(fields(staged(path), "id", "l1", "proficiency", "split", "fold", "form", "text")) == [
        ("1", "DEU", "high", "train", "1", "tokenized", "One .\nTwo ."),
        ("2", "ZHO", None, "dev", "10", "tokenized", "Three ."),
        ("3", "FRA", "low", "test", None, "tokenized", "Four ."),
    ]
    assert fields(staged(path / "NLI_2013_Training_Data"), "id", "fold") == [("1", "1")]


def test_an_essay_tested_in_two_folds_is_refused(write, staged):
    with pytest.raises(InputError, match="tests 1 in two folds"):
        staged(write(NLI2013 | {FOLDS: "1.txt,1,test\n1.txt,2,test\n"}))


def test_the_2017_task(write, staged, read, details):
    header = "test_taker_id,speech_prompt,essay_prompt,L1\n"
    path = write(
        {
            "data/essays/train/original/00001.txt": "One.",
            "data/essays/train/tokenized/00001.txt": "One .",
            "data/essays/dev/original/00002.txt": "Two.",
            "data/speech_transcriptions/train/tokenized/00001.txt": "Not an essay .",
            "data/labels/train/labels.train.csv": header + "00001,P9,P1,GER\n",
            "data/labels/dev/labels.dev.csv": header + "00002,P8,P2,HIN\n",
        }
    )
    assert name_of(path) == "nli2017"
    assert fields(staged(path), "id", "l1", "prompt", "split", "form") == [
        ("00002", "HIN", "P2", "dev", "raw"),
        ("00001", "DEU", "P1", "train", "tokenized"),
    ]
    write({"data/essays/test/tokenized/00003.txt": "Three ."})
    assert fields(read(path / "data/essays/test"), "id", "l1", "split") == [("00003", None, "test")]
    assert fields(staged(path), "id") == [("00002",), ("00001",)]
    write({"data/labels/test/labels.test.csv": header + "00003,P7,P3,X\n"})
    assert fields(read(path / "data/essays/test"), "prompt", "l1") == [("P3", None)]
    assert details(path)["left_out"] == {"they are of a test set that has no labels": 1}
    write({"data/labels/test/labels.test.csv": header + "00003,P7,P3,FRE\n"})
    assert ("00003", "FRA") in fields(staged(path), "id", "l1")


def test_fce_gives_the_text_as_written(write, staged):
    path = write({"fce/dataset/0100_2000_6/doc1.xml": SCRIPT, "fce/outliers/0100_2000_6/doc2.xml": SCRIPT})
    assert name_of(path) == "fce"
    assert fields(staged(path), "id", "l1", "author", "prompt", "text") == [
        (
            "0100_2000_6/doc1-answer1",
            "Catalan",
            "0100_2000_6/doc1",
            "0100_2000_6-1",
            "I have writen to boss & you.\nYours",
        ),
        ("0100_2000_6/doc1-answer2", "Catalan", "0100_2000_6/doc1", "0100_2000_6-4", "Second."),
    ]
    assert fields(staged(path), "proficiency") == [("3",), (None,)]


@pytest.mark.parametrize(
    ("marked", "written"),
    [
        ("I like <NS><c>it</c></NS>.", "I like."),
        ("I like <NS><c>it</c></NS> <NS><c>too</c></NS>, yes", "I like, yes"),
        ("I like <NS><c>it</c></NS><NS><i>,</i><c>.</c></NS> Yes", "I like, Yes"),
        ("I like <NS><i><NS><c>it</c></NS></i><c>them</c></NS>!", "I like!"),
        (
            'a (<NS><c>the</c></NS> boss) or "<NS><c>The</c></NS> Show <NS><c>II</c></NS>"',
            'a (boss) or "Show"',
        ),
        ('"Yes"<NS><c>,</c></NS> he said <NS><c>,</c></NS>"no"', '"Yes" he said "no"'),
        ("Well<NS><c>,</c></NS> my own space .", "Well my own space ."),
        ("my own <NS><c>big</c></NS> !", "my own !"),
    ],
)
def test_fce_shows_no_trace_of_what_the_examiner_added(write, read, marked, written):
    path = write({"dataset/0100_2000_6/doc1.xml": SCRIPT.replace("Second.", marked)})
    assert read(path)[1]["text"] == written


def test_fces_list_of_scores_is_no_essay(write, read):
    path = write({"fce/dataset/0100_2000_6/doc1.xml": SCRIPT, "fce/FCE_examiners_scores.txt": "doc1 28 30"})
    assert {row["source"] for row in read(path)} == {"fce/dataset/0100_2000_6/doc1.xml"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><learner>&y;</learner>', "XML entities"),
        (SCRIPT[:300], "not well-formed"),
        ("<other/>", "no learner/head/text/answer1"),
        (SCRIPT + " " * 2000, "larger than"),
    ],
    ids=range(4),
)
def test_a_bad_fce_script_is_one_problem(write, read, monkeypatch, content, cause):
    monkeypatch.setattr(published, "MAX_XML_BYTES", 2000)
    [row] = read(write({"dataset/0100_2000_6/doc1.xml": content}))
    assert cause in row["problem"]


def test_pelic_keeps_the_first_draft_that_it_has(write, staged, details):
    header = (
        "answer_id,anon_id,L1,gender,semester,placement_test,course_id,level_id,class_id,question_id,"
        "version,text_len,text,tokens,tok_lem_POS\n"
    )
    drafts = [(1, "ab1", 5, 2), (2, "ab1", 5, 1), (3, "ab1", 6, 10), (4, "ab1", 6, 2), (5, "cd2", 5, 1)]
    rows = "".join(
        f"{number},{who},Arabic,Male,2006,,1,4,w,{question},{version},2,Text {number},\"['a', 'b']\",[]\n"
        for number, who, question, version in drafts
    )
    path = write({"PELIC_compiled.csv": header + rows, "corpus_files/answer.csv": "answer_id,text\n1,Copy\n"})
    assert name_of(path) == name_of(path / "PELIC_compiled.csv") == "pelic"
    assert fields(staged(path), "id", "l1", "author", "prompt", "proficiency", "text") == [
        ("2", "Arabic", "ab1", "5", "4", "Text 2"),
        ("4", "Arabic", "ab1", "6", "4", "Text 4"),
        ("5", "Arabic", "cd2", "5", "4", "Text 5"),
    ]
    assert details(path)["left_out"] == {"they are redrafts": 2}


def test_pelic_is_filtered_and_mapped_by_its_own_columns(write, staged):
    header = "answer_id,anon_id,L1,gender,level_id,question_id,version,text\n"
    path = write({"PELIC_compiled.csv": header + "1,a,Thai,Male,4,5,1,One\n2,b,Urdu,Female,3,5,1,Two\n"})
    assert fields(staged(path, where="gender=Female"), "id") == [("2",)]
    assert fields(staged(path, where="proficiency=4"), "id") == [("1",)]
    rows = staged(path, columns={"l1": "gender", "prompt": "L1"})
    assert fields(rows, "l1", "prompt") == [("Male", "Thai"), ("Female", "Urdu")]


def test_icnale_reads_each_essay_once(write, staged):
    texts = {"WE_CHN_PTJ0_001_B1_1": "One.", "WE_CHN_SMK0_001_B1_1": "Two.", "WE_ENS_PTJ0_001_XX_1": "Three."}
    files = {
        f"{folder}/{name}.txt": f"\ufeff{text}\r\n"
        for name, text in texts.items()
        for folder in ("All", "By/Level")
    }
    others = {"A_Tagged/WE_CHN_PTJ0_001_B1_1.txt": "One_CD ._SENT", "Merged/WE_CHN_PTJ_B1_1.txt": "One. Two."}
    path = write(files | others)
    assert name_of(path) == "icnale"
    assert fields(staged(path), "id", "l1", "author", "prompt", "proficiency", "text") == [
        ("WE_CHN_PTJ0_001_B1_1", "CHN", "WE_CHN_001", "PTJ", "B1_1", "One."),
        ("WE_CHN_SMK0_001_B1_1", "CHN", "WE_CHN_001", "SMK", "B1_1", "Two."),
        ("WE_ENS_PTJ0_001_XX_1", "ENS", "WE_ENS_001", "PTJ", "XX_1", "Three."),
    ]


@pytest.mark.parametrize(
    "stray", ["WE_CHN_PTJ0_001_B1_1.txt", "PELIC_compiled.csv", "NLI_2013_Test_Data/tokenized/3.txt"]
)
def test_a_published_file_in_an_inbox_hides_no_other_essay(write, read, stray):
    path = write({stray: "text\nOne.", "a.txt": "Two.", "may/b.csv": "text\nThree.\n"})
    assert {row["source"] for row in read(path)} == {stray, "a.txt", "may/b.csv"}


def test_scoring_a_published_corpus_passes_over_its_indexes_and_prompts(write, read):
    assert fields(read(write(TOEFL11)), "id", "problem") == [("00012", None), ("7", None), ("8", None)]


def test_an_index_that_was_read_is_not_said_to_be_passed_over(write, read, caplog):
    caplog.set_level("INFO")
    read(write(TOEFL11))
    assert "P1.txt" in caplog.text and "index.csv" not in caplog.text


def test_an_icnale_file_and_a_foreign_manifest_hide_no_essay(write, read):
    mine = {"7/scripts/anna.txt": "Two.", "7/essays_merged.csv": "text\nThree.\n", "8/bo.txt": "Four."}
    path = write({"old/WE_CHN_PTJ0_001_B1_1.txt": "One.", "8/_manifest.json": "{}", **mine})
    assert {row["source"] for row in read(path)} == {"old/WE_CHN_PTJ0_001_B1_1.txt", *mine}


@pytest.mark.parametrize("index", ["index.csv", "NLI_2013_Training_Data/index-training.csv"])
def test_a_foreign_index_is_one_reject_and_the_texts_are_scored(write, read, index):
    texts = ["responses/original/1.txt", "NLI_2013_Training_Data/tokenized/2.txt"]
    rows = read(write({index: "pupil,class\n" + "Ann,7b\n" * 30, **dict.fromkeys(texts, "Words.")}))
    assert [(row["source"], row["weight"]) for row in rows if row["problem"]] == [(index, 1)]
    assert {row["source"] for row in rows if row["text"]} == set(texts)


def test_a_published_file_can_have_its_own_encoding(write, read):
    path = write({"WE_CHN_PTJ0_001_B1_1.txt": "café".encode("cp1252"), "WE_CHN_PTJ0_002_B1_1.txt": "café"})
    assert fields(read(path, encodings=["*_001_*=cp1252"]), "text") == [("café",), ("café",)]


def test_toefl11_with_only_its_splits_indexes(write, staged, details, read):
    parts = {"TRAIN": ("training", "1.txt,P1,GER,high"), "DEV": ("dev", "2.txt,P2,TEL,low")}
    parts["TEST"] = ("test", "3.txt,P3,medium")
    for part, (split, row) in parts.items():
        folder = f"TOEFL11-{part}/data/text"
        path = write({f"{folder}/index-{split}.csv": row, f"{folder}/responses/tokenized/{row[:5]}": "A ."})
    essays = [("2", "TEL", "P2", "low", "dev", "tokenized"), ("1", "DEU", "P1", "high", "train", "tokenized")]
    names = ("id", "l1", "prompt", "proficiency", "split", "form")
    assert fields(staged(path), *names) == essays
    assert details(path)["left_out"] == {"they are of a test set that has no labels": 1}
    assert fields(staged(path / "TOEFL11-TRAIN/data/text/index-training.csv"), *names) == essays[1:]
    assert fields(read(path / "TOEFL11-TEST"), *names) == [("3", None, "P3", "medium", "test", "tokenized")]
