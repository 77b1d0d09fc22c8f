"""What format 1 stored must open in every later version. Never write these fixtures again."""

import json
import shutil

import pandas as pd
import pytest

from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output
from tests.processes import CHECKOUT

STORED = CHECKOUT / "tests/fixtures/format-1"
PREDICTIONS = pd.read_parquet(STORED / "scored/predictions")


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
