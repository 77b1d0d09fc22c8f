"""Invented texts from a new source, whose L1s have new favourite words beside a trace of their old ones."""

import json

import numpy as np
import pandas as pd
import pytest

from nli_spark import NliClassifier
from nli_spark.annotate.corpus import load_corpus
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.storage.arrays import load_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.adaptation import adapt
from nli_spark.systems.interface import InnerScores
from tests.invented import L1S, invented_essays, invented_text, saved

SECRET = "Жюль"


def new_texts(sizes):
    random = np.random.default_rng(1)
    rows = [
        (label, f"{invented_text(random, style, 0.12, 1)} {invented_text(random, style + 3, 0.6, 1)}")
        for style, (label, size) in enumerate(zip(L1S, sizes, strict=True))
        for _ in range(size)
    ]
    texts = pd.DataFrame(rows, columns=["l1", "text"])
    return texts.assign(id=[f"new{number}" for number in texts.index])


@pytest.fixture(scope="module")
def essays(tmp_path_factory):
    return saved(invented_essays(150), tmp_path_factory.mktemp("essays"))


def accuracy(run, essays, texts, out, *flags):
    run("train", "--essays", essays, "--system", "tfidf", "--out", out, *flags)
    return (NliClassifier.load(out).predict(texts["text"]) == texts["l1"]).mean()


@pytest.mark.parametrize("sizes", [(100, 100, 100), (270, 15, 15)], ids=["mixed", "classroom"])
def test_adapting_learns_a_new_sources_words(run, essays, tmp_path, sizes):
    texts = new_texts(sizes)
    texts.loc[0, "text"] += f" {SECRET}"
    unlabelled = saved(texts.drop(columns="l1"), tmp_path)
    plain = accuracy(run, essays, texts, tmp_path / "plain")
    assert accuracy(run, essays, texts, tmp_path / "adapted", "--adapt-to", unlabelled) > plain + 0.05

    record = json.loads((tmp_path / "adapted/_manifest.json").read_text())["details"]["adaptation"]
    assert record["texts"] == 300 and record["rehearsal"]["unadapted"] > 0.9
    stored = load_arrays(Location.parse(tmp_path / "adapted/classifier/adapter/tfidf.npz"))["0.keys"]
    assert not np.isin(TextNgrams("characters", 4, lowercase=False).count([SECRET]).keys, stored).any()


def test_a_test_sets_labels_play_no_part(run, tmp_path):
    texts, answers = new_texts((40, 40, 40)), []
    for name, labels in ("true", texts["l1"]), ("wrong", np.roll(texts["l1"], 40)):
        both = pd.concat([invented_essays(150).assign(split="train"), texts.assign(l1=labels, split="test")])
        flags = ["--essays", saved(both, tmp_path, f"{name}.csv"), "--system", "tfidf", "--adapt"]
        run("evaluate", *flags, "--out", tmp_path / name)
        answers.append(pd.read_csv(tmp_path / name / "predictions.csv")[["id", "predicted", "probability"]])
    pd.testing.assert_frame_equal(*answers)


def test_it_is_declined_where_the_rehearsal_loses(settings, cache, runner, tmp_path):
    noise = saved(invented_essays(60, favoured_share=0), tmp_path)
    corpus = load_corpus(settings.changed({"essays.path": str(noise)}), cache, runner, frozenset())
    rows = np.arange(len(corpus.essays))
    always_right = InnerScores(rows, np.eye(3)[corpus.targets])
    adaptation = adapt(runner, corpus, rows, always_right, corpus, seed=0)
    assert adaptation.adapter is None and adaptation.inner is always_right


def test_spark_gives_the_same_adapter(settings, cache, runner, spark_runner, essays):
    corpus = load_corpus(settings.changed({"essays.path": str(essays)}), cache, runner, frozenset())
    rows = np.arange(len(corpus.essays))
    inner = InnerScores(rows, np.eye(3)[corpus.targets])
    here, there = (adapt(each, corpus, rows, inner, corpus, 0).adapter for each in (runner, spark_runner))
    np.testing.assert_array_equal(here.linear.weights, there.linear.weights)
