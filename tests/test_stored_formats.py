"""What formats 1 and 2 stored must open in every later version. Never write these fixtures again."""

import json
import shutil

import pandas as pd
import pytest

from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output
from tests.processes import CHECKOUT

STORED = CHECKOUT / "tests/fixtures/format-1"
PREDICTIONS = pd.read_parquet(STORED / "scored/predictions")
FORMAT_2 = CHECKOUT / "tests/fixtures/format-2"
ANSWERS = json.loads((FORMAT_2 / "answers.json").read_text())


@pytest.mark.parametrize(
    "system", [pytest.param("cross-entropy", marks=pytest.mark.spark_nlp), "ensemble", "stacked", "tfidf"]
)
def test_a_model_gives_its_stored_predictions(run, tmp_path, system):
    flags = ["--essays", STORED / "essays.csv", "--out", tmp_path, "--max-rejected", 1]
    run("predict", "--model", STORED / system, *flags)
    found = pd.read_parquet(tmp_path / "predictions")
    stored = PREDICTIONS[PREDICTIONS["model"] == found["model"][0]]
    assert found["predicted"].tolist() == stored["predicted"].tolist()
    for ours, theirs in zip(found["probabilities"], stored["probabilities"], strict=True):
        assert dict(ours) == pytest.approx(dict(theirs), abs=1e-5)


def test_stored_predictions_are_not_made_again_and_export_whole(run, tmp_path):
    out = shutil.copytree(STORED / "scored", tmp_path / "scored")
    flags = ["--essays", STORED / "essays.csv", "--out", out, "--csv", tmp_path / "all.csv"]
    run("predict", "--model", STORED / "cross-entropy", *flags)
    counts = json.loads((out / "summary.json").read_text())["counts"]
    assert (counts["scored"], counts["already_scored"]) == (0, len(PREDICTIONS) // 4)
    assert len(pd.read_csv(tmp_path / "all.csv")) == len(PREDICTIONS)


@pytest.mark.spark_nlp
def test_annotate_still_writes_the_stored_table(run, tmp_path):
    assert open_output(Location.parse(STORED / "annotated"), "annotated texts").manifest.format_version == 1
    tagger = STORED / "cross-entropy/annotator/tagger"
    run("annotate", "--essays", STORED / "essays.csv", "--tagger", tagger, "--out", tmp_path)
    stored, found = (pd.read_parquet(folder).set_index("id") for folder in (STORED / "annotated", tmp_path))
    pd.testing.assert_frame_equal(found.loc[stored.index, stored.columns], stored)


@pytest.mark.parametrize("model", ANSWERS)
def test_a_model_of_format_2_gives_its_stored_answers(run, capsys, model):
    flags = ["--essays", FORMAT_2 / "essays.csv", "--json", "--set", "out=unused"]
    run("identify", "--model", FORMAT_2 / model, *flags)
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for ours, stored in zip(found, ANSWERS[model], strict=True):
        assert [ours[key] for key in ("id", "predicted", "reason", "top")] == [
            stored[key] for key in ("id", "predicted", "reason", "top")
        ]
        assert ours["probabilities"] == pytest.approx(stored["probabilities"], abs=1e-5)


def test_a_model_of_format_2_is_explained(run, tmp_path):
    run("explain", "--model", FORMAT_2 / "ensemble", "--essays", FORMAT_2 / "essays.csv", "--out", tmp_path)
    assert any("Japanese" in page.read_text() for page in tmp_path.glob("*.html"))


def test_an_evaluation_of_format_2_is_compared(run, tmp_path):
    run("compare", FORMAT_2 / "evaluation", "--set", "evaluate.compare_baseline=true", "--out", tmp_path)
    assert "94.4" in (tmp_path / "comparison.html").read_text()
