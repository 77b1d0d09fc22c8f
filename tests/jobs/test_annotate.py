import json
import logging
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.schema import ANNOTATED_SCHEMA
from nli_spark.errors import InputError, SettingsError


@pytest.mark.spark_nlp
def test_essays_become_one_table_and_a_tagger_that_can_be_reused(run, tmp_path, capsys, caplog):
    (tmp_path / "essays.csv").write_text("id,text\na,The school is here. They like it.\nb,Yes\n")
    essays, out = ("--essays", tmp_path / "essays.csv"), tmp_path / "out"
    run("annotate", *essays, "--treebank", "sample:treebank.conllu", "--out", out)
    table = pq.read_table(out).sort_by("id")
    assert table.schema.names == ANNOTATED_SCHEMA.names
    assert table["lemmas"][0][0][2].as_py() == "be"
    assert "2 texts, 3 sentences, 10 tokens" in capsys.readouterr().out
    assert json.loads((out / "_manifest.json").read_text())["format_version"] == 1

    with caplog.at_level(logging.INFO, "nli_spark"):
        run("annotate", *essays, "--tagger", out / "_annotator/tagger", "--out", tmp_path / "again")
    assert "Annotating the essays: reused" in caplog.messages
    assert pq.read_table(tmp_path / "again").sort_by("id") == table


def test_background_is_tokenized_without_a_tagger(run, tmp_path):
    (tmp_path / "wiki.txt").write_text("Rivers flow. Lakes do not.\n")
    run("annotate", "--background", tmp_path / "wiki.txt", "--out", tmp_path / "out")
    (row,) = pq.read_table(tmp_path / "out").to_pylist()
    assert (row["tokens"], row["tags"]) == ([["Rivers", "flow", "."], ["Lakes", "do", "not", "."]], None)


def test_some_texts_must_be_given(run, tmp_path):
    with pytest.raises(SettingsError, match="--essays or --background"):
        run("annotate", "--out", tmp_path)


def test_names_that_no_capital_marks_must_be_listed(run, tmp_path):
    (tmp_path / "essays.csv").write_text("id,text\na,我住在北京。\n")
    (tmp_path / "places.txt").write_text("北京\n")
    flags = [
        "--essays",
        tmp_path / "essays.csv",
        "--language",
        "zh",
        "--mask-names",
        "--out",
        tmp_path / "out",
    ]
    with pytest.raises(InputError, match="--mask FILE"):
        run("annotate", *flags)
    run("annotate", *flags, "--mask", tmp_path / "places.txt")
    assert pq.read_table(tmp_path / "out")["tokens"].to_pylist() == [[["我", "住在", "Xxx", "。"]]]
    assert not list((tmp_path / "out").rglob("mask.json"))


@pytest.mark.spark_nlp
def test_spark_and_one_process_give_the_same_table(run, tmp_path):
    texts = ["It’s the city, isn't it?", "我喜欢学习中文。", "ฉันชอบเรียนภาษาไทย", "😀"]
    (tmp_path / "essays.csv").write_text(
        "id,text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts))
    )
    tagger = Path(__file__).parent.parent / "fixtures/format-1/annotated/_annotator/tagger"

    def table(name, *flags):
        flags += (
            "--essays",
            tmp_path / "essays.csv",
            "--tagger",
            tagger,
            "--work",
            tmp_path / f"{name}-work",
        )
        run("annotate", *flags, "--out", tmp_path / name)
        return pq.read_table(tmp_path / name).sort_by("id").to_pylist()

    alone = table("alone")
    assert alone[1]["tokens"] == [["我", "喜欢", "学习", "中文", "。"]] and alone[1]["tags"]
    assert table("spark", "--set", "spark.min_seconds=0") == alone
