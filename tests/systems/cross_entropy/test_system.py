import json

import numpy as np
import pandas as pd
import pytest

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.cli import JOBS
from nli_spark.errors import SetupError
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.cross_entropy.classifier import CrossEntropyClassifier
from nli_spark.systems.cross_entropy.system import CrossEntropySystem
from nli_spark.systems.interface import Split
from tests.invented import invented_essays, saved
from tests.systems.parsed import first_essays, scores_of

PAPER = {
    "annotate.treebank": "sample:treebank.conllu",
    "background.path": "sample:background.txt",
    "cross_entropy.prompt_and_proficiency": True,
}


def macro_f1(run, essays, out, language="en"):
    flags = ["--language", language, "--system", "cross-entropy", "--set", "evaluate.baseline=false"]
    run("evaluate", "--essays", essays, *flags, "--out", out)
    return json.loads((out / "metrics.json").read_text())["macro_f1"]


@pytest.mark.parametrize(
    ("changes", "families"),
    [
        pytest.param(PAPER, 4, marks=pytest.mark.spark_nlp),
        ({"annotate.tagger": "none"}, 3),
        ({"annotate.tagger": "none", "cross_entropy.kernel": "rbf"}, 3),
    ],
    ids=["as the paper", "pooled background and no tagger", "a kernel"],
)
def test_a_moved_model_that_never_saw_the_held_out_essays_scores_them_as_cross_validation_does(
    settings, cache, runner, tmp_path, changes, families
):
    settings = settings.changed({"essays.path": "sample:essays.csv", **changes})
    corpus = load_corpus(settings, cache, runner, CrossEntropySystem.layers(settings))
    train, test = np.split(np.arange(len(corpus.targets)), [60])
    [held_out] = CrossEntropySystem(settings, cache, runner, corpus).held_out([Split("0", train, test)])

    training = first_essays(corpus, len(train))
    description, _ = CrossEntropySystem(settings, cache, runner, training).fit(
        Location.parse(tmp_path / "model")
    )
    moved = Location.parse((tmp_path / "model").rename(tmp_path / "moved"))
    classifier = CrossEntropyClassifier.load(settings, moved, json.loads(json.dumps(description)))

    categories = corpus.essays[["prompt", "proficiency"]].nunique().sum() if changes is PAPER else 0
    assert len(classifier.svm.mean) == families * len(corpus.labels) + 9 + categories
    np.testing.assert_allclose(
        scores_of(classifier, corpus.annotated.slice(len(train))), held_out.scores, atol=1e-3
    )


def test_it_learns_the_labels_and_nothing_from_shuffled_ones(run, tmp_path):
    essays = invented_essays(40)
    shuffled = essays.assign(l1=np.random.default_rng(0).permutation(essays["l1"]))
    assert macro_f1(run, saved(essays, tmp_path), tmp_path / "true") > 0.9
    assert macro_f1(run, saved(shuffled, tmp_path, "shuffled.csv"), tmp_path / "shuffled") < 0.45


def test_the_driver_never_takes_the_essays_text(settings, cache, runner, tmp_path, monkeypatch):
    essays = str(saved(invented_essays(10), tmp_path))
    settings = settings.changed({"essays.path": essays, "background.path": "sample:background.txt"})
    corpus = load_corpus(settings, cache, runner, frozenset({"tokens"}))
    monkeypatch.delattr(Corpus, "annotated")
    _, inner = CrossEntropySystem(settings, cache, runner, corpus).fit(Location.parse(tmp_path / "model"))
    assert np.mean(inner.scores.argmax(axis=1) == corpus.targets) > 0.7


@pytest.mark.parametrize("job", ["evaluate", "train", "build_background", "build_l1_models", "score_essays"])
def test_an_order_that_kenlm_cannot_load_is_refused_before_any_work(settings, runner, tmp_path, job):
    own_settings = settings.changed({"system": "cross-entropy", "essays.path": "sample:essays.csv"} | PAPER)
    # Past the settings' own check, so that it is also too high for the KenLM of submit.sh.
    too_high = own_settings.cross_entropy.model_copy(update={"families": ("tokens:3", "characters:9")})
    own_settings = own_settings.model_copy(update={"cross_entropy": too_high})
    with pytest.raises(SetupError, match=r"order 9 .* nli_spark.install_kenlm"):
        JOBS[job].run(
            own_settings,
            StageCache(Location.parse(tmp_path / "work")),
            Runner(runner.session, own_settings.spark),
            Location.parse(tmp_path / "out"),
        )
    assert not (tmp_path / "work").exists()


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("corpus", "language", "least"), [("merlin-german", "de", 0.259), ("merlin-italian", "it", 0.660)]
)
def test_the_defaults_keep_their_macro_f1_on_exam_texts(run, real_data, tmp_path, corpus, language, least):
    assert macro_f1(run, real_data / f"essays/{corpus}.csv", tmp_path, language) >= least


@pytest.mark.real_data
def test_exam_texts_with_shuffled_labels_give_chance(run, real_data, tmp_path):
    essays = pd.read_csv(real_data / "essays/merlin-italian.csv", dtype=str)
    essays["l1"] = np.random.default_rng(0).permutation(essays["l1"])
    assert macro_f1(run, saved(essays, tmp_path), tmp_path / "out", "it") < 0.29
