import json

import pandas as pd
import pytest

from nli_spark.errors import InputError, ModelError, SettingsError
from tests.invented import invented_essays, saved
from tests.processes import CHECKOUT

STORED = CHECKOUT / "tests/fixtures/format-1"
LABELS = ["=Alpha", "Beta's", "<b>Gamma"]


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    """Two evaluations of essays whose authors wrote two each: a fair one, and one of common words."""
    folder = tmp_path_factory.mktemp("evaluations")
    essays = invented_essays(20, labels=LABELS, favoured_share=0.12).assign(author=lambda own: own.index // 2)
    flags = ["--essays", saved(essays, folder), "--tagger", "none"]
    run("evaluate", *flags, "--system", "cross-entropy", "--out", folder / "fair")
    blind = ["--system", "tfidf", "--set", "tfidf.min_df=20", "--set", "tfidf.character_order=0"]
    run("evaluate", *flags, *blind, "--seed", 1, "--out", folder / "blind")
    return folder


@pytest.fixture
def compare(run, tmp_path):
    def compared(*arguments):
        run("compare", *arguments, "--out", tmp_path / "comparison")
        return json.loads((tmp_path / "comparison/comparison.json").read_text())

    return compared


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_every_pair_is_compared_with_the_figures_that_evaluate_gave(compare, folder, tmp_path):
    found = compare(folder / "fair", folder / "blind", "--baseline")
    fair, blind = metrics_of(folder / "fair"), metrics_of(folder / "blind")
    assert (found["essays"], found["writers"], found["resampled"]) == (60, 30, "authors")
    for ours, theirs in zip(found["evaluations"], (fair, blind, fair["baseline"]), strict=True):
        assert ours["macro_f1_interval"] == pytest.approx(theirs["macro_f1_interval"])
    against_blind, against_baseline, _ = found["pairs"]
    gain = fair["baseline"]["macro_f1_gain_interval"]
    assert against_baseline["macro_f1"]["difference_interval"] == pytest.approx(gain)
    assert against_blind["macro_f1"]["difference"] == pytest.approx(fair["macro_f1"] - blind["macro_f1"])
    assert against_blind["macro_f1"]["p_value"] < against_blind["macro_f1"]["p_value_holm"] < 0.05
    assert {label: each["difference"] for label, each in against_blind["per_l1"].items()} == pytest.approx(
        {label: fair["per_l1"][label]["f1"] - blind["per_l1"][label]["f1"] for label in LABELS}
    )
    assert found["warnings"] == [
        "fair and blind were held out in different folds, so their training essays differ."
    ]
    page = (tmp_path / "comparison/comparison.html").read_text()
    assert "&lt;b&gt;Gamma" in page and "<b>Gamma" not in page
    assert len(pd.read_csv(tmp_path / "comparison/tables/differences_macro_f1.csv")) == 3


def test_an_evaluation_does_not_differ_from_itself(compare, folder):
    (pair,) = compare(folder / "fair", folder / "fair")["pairs"]
    assert pair["macro_f1"] == {
        "difference": 0,
        "difference_interval": [0, 0],
        "p_value": 1,
        "p_value_holm": 1,
    }


def test_an_evaluation_of_format_1_is_compared_with_a_new_one(run, compare, tmp_path):
    run("evaluate", "--essays", STORED / "training.csv", "--system", "tfidf", "--out", tmp_path / "new")
    found = compare(STORED / "evaluation", tmp_path / "new")
    assert found["evaluations"][0]["macro_f1"] == pytest.approx(metrics_of(STORED / "evaluation")["macro_f1"])
    assert (found["essays"], found["warnings"]) == (12, [])
    assert compare(STORED / "evaluation", STORED / "evaluation")["writers"] == found["writers"]
    with pytest.raises(InputError, match="no predictions of a baseline"):
        compare(STORED / "evaluation", "--baseline")


def test_an_evaluation_of_format_2_keeps_its_figures(compare):
    stored = STORED.with_name("format-2") / "evaluation"
    (found, *_), expected = compare(stored, stored)["evaluations"], metrics_of(stored)
    for name in ("accuracy", "macro_f1", "macro_f1_interval"):
        assert found[name] == pytest.approx(expected[name])


def test_what_cannot_be_compared_is_refused(run, compare, folder, tmp_path):
    with pytest.raises(InputError, match=r"has 60 essays and .* has 12. Of those, 72 are in one alone"):
        compare(folder / "fair", STORED / "evaluation")
    relabelled = pd.read_csv(folder / "essays.csv", dtype=str).replace("Beta's", "Beta")
    run("evaluate", "--essays", saved(relabelled, tmp_path), "--system", "tfidf", "--out", tmp_path / "other")
    with pytest.raises(InputError, match="20 are in one alone or differ in their L1"):
        compare(folder / "fair", tmp_path / "other")
    with pytest.raises(ModelError, match="holds the output 'model'"):
        compare(folder / "fair", STORED / "tfidf")
    with pytest.raises(SettingsError, match="two or more"):
        compare(folder / "fair")
