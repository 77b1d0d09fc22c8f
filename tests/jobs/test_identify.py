import io
import json
import os
import subprocess
import sys

import pytest

from nli_spark.cli import JOBS, read_settings
from nli_spark.errors import SettingsError, TooManyRejectsError
from tests.invented import WORDS, invented_essays, saved

NEW = invented_essays(1, seed=3)


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("identify")
    run("train", "--essays", saved(invented_essays(), folder), "--out", folder / "model")
    return folder / "model"


@pytest.fixture
def identify(cache, runner, model):
    def run_job(*arguments):
        own_settings = read_settings("identify", list(map(str, ["--model", model, *arguments])))
        JOBS["identify"].run(own_settings, cache, runner, cache.folder)

    return run_job


def test_a_string_gets_its_answer_and_the_top_three(identify, capsys):
    identify("--text", NEW["text"][1])
    answer, top = capsys.readouterr().out.splitlines()[-1].split("\t")
    assert answer == "Beta" and top.startswith("Beta ") and len(top.split(", ")) == 3
    identify("--text", "Ban.")
    assert capsys.readouterr().out.startswith("undetermined (too short)\t")


def test_each_row_of_a_file_gets_a_line_and_a_bad_one_says_why(identify, tmp_path, capsys):
    essays = saved(NEW.assign(text=NEW["text"].mask(NEW.index == 1, "")), tmp_path)
    capsys.readouterr()
    with pytest.raises(TooManyRejectsError, match="1 of 3"):
        identify("--essays", essays, "--json")
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(each["id"], each["predicted"]) for each in answers] == [
        ("00000", "Alpha"),
        ("10000", None),
        ("20000", "Gamma"),
    ]
    assert answers[1]["reason"] == "the text is empty"
    assert answers[0]["probabilities"]["Alpha"] == answers[0]["probability"]


def test_a_string_and_a_file_together_are_refused(identify):
    with pytest.raises(SettingsError, match="Both --text and --essays"):
        identify("--text", "a", "--essays", "b.csv")


def test_standard_input_is_answered_with_no_java_no_spark_and_nothing_written(model, tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nli_spark", "identify", "--model", model],
        input=f"\ufeff{NEW['text'][2]}\r\n".encode(),
        env=os.environ | {"JAVA_HOME": "/nowhere", "PATH": ""},
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert result.stdout.startswith(b"Gamma\t")
    assert b"pyspark" not in result.stderr and b"sklearn" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_labels_are_one_for_each_line_and_a_short_text_has_its_best_guess(identify, monkeypatch, capsys):
    lines = [*NEW["text"][::-1], "", " ".join(WORDS[64:67])]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    capsys.readouterr()
    identify("--format", "lines", "--labels")
    assert capsys.readouterr().out.split() == ["Gamma", "Beta", "Alpha", "undetermined", "Beta"]


def test_each_writer_gets_one_answer_from_all_their_essays(identify, tmp_path, capsys):
    essays = invented_essays(3, seed=4).assign(
        author=["Ann", "ann", "Ann", "Ann", "Bo", "Bo", "Cy", None, None]
    )
    essays.loc[[5, 6], "text"] = " ".join(map(str, range(40)))
    capsys.readouterr()
    identify("--essays", saved(essays, tmp_path))
    writers = [line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()[10:]]
    assert writers == [
        ["writer Ann (4 texts)", "Alpha"],
        ["writer Bo (2 texts)", "Beta"],
        ["writer Cy (1 text)", "undetermined (not language)"],
    ]
    identify("--essays", saved(essays, tmp_path), "--json")
    texts = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (texts[3]["predicted"], texts[3]["writer"]["predicted"]) == ("Beta", "Alpha")
    assert texts[4]["writer"]["probabilities"] == pytest.approx(texts[4]["probabilities"])
    assert "writer" not in texts[8]
