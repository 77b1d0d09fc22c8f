"""The sharded path, on corpora that a setting declares large."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.corpus import trainable
from nli_spark.errors import InputError
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.storage.arrays import load_arrays
from nli_spark.storage.location import Location
from nli_spark.systems import linear, sharded
from nli_spark.systems.ensemble import large as large_members
from nli_spark.systems.interface import Split, classifier_class, system_class
from nli_spark.systems.member import Plan, Recipe
from nli_spark.systems.sharded import fit_ridges
from tests.invented import invented_essays, saved
from tests.systems.parsed import first_essays, parsed_corpus, parsed_table, scores_of, split_at

WORDS = Recipe("words", TextNgrams("words", 2, lowercase=True), "log")
CHARACTERS = Recipe("characters", TextNgrams("characters", 3, lowercase=False), "presence")
LARGE = ("--set", "ensemble.large_words=0")
TRAINING = 70


@pytest.fixture(scope="module")
def essays():
    essays = invented_essays(each=30, favoured_share=0.2).sample(frac=1, random_state=0, ignore_index=True)
    number = essays["id"].str[1:].astype(int)
    return essays.assign(author=essays["l1"] + (number // 2).astype(str), prompt=(number % 4).astype(str))


@pytest.fixture(scope="module")
def corpus(essays):
    return parsed_corpus(essays)


@pytest.fixture(scope="module")
def large(settings):
    return settings.changed({"ensemble.large_words": 0})


@pytest.mark.parametrize("where", ["runner", "spark_runner"])
def test_shards_give_scikit_learns_weighted_ridge(corpus, where, request, monkeypatch):
    monkeypatch.setattr(linear, "RIDGE_TOLERANCE", 1e-4)
    monkeypatch.setattr(sharded, "ENTRIES_IN_SHARD", 2000)
    weights, split = np.random.default_rng(0).uniform(0.1, 3, 90), split_at(corpus, TRAINING)
    runner = request.getfixturevalue(where)
    [fitted] = fit_ridges(runner, replace(corpus, weights=weights), [WORDS], [Plan(split, [])], 0.5)

    counts, writers, targets = (
        WORDS.ngrams.count(corpus.essays["text"].tolist()),
        corpus.groups[split.train],
        corpus.targets[split.train],
    )
    features = (
        Tfidf.fit(counts.keys, counts.take(split.train).users(writers), len(set(writers)), 2)
        .transform(counts)
        .toarray()
    )
    balance = TRAINING / 3 / np.bincount(targets)[targets]
    reference = Ridge(alpha=0.5).fit(
        features[split.train],
        np.eye(3)[targets],
        balance * weights[split.train] / weights[split.train].mean(),
    )
    np.testing.assert_allclose(fitted.test, reference.predict(features[split.test]) - 1 / 3, atol=1e-3)


@pytest.mark.parametrize("name", ["ensemble", "tfidf"])
def test_a_model_of_the_training_essays_alone_scores_as_cross_validation_does(
    large, cache, runner, corpus, name, tmp_path
):
    """So nothing of a held-out essay has reached its scores."""
    [held_out] = system_class(name)(large, cache, runner, corpus).held_out([split_at(corpus, TRAINING)])
    folder = Location.parse(tmp_path)
    description, _ = system_class(name)(large, cache, runner, first_essays(corpus, TRAINING)).fit(folder)
    classifier = classifier_class(name).load(large, folder, json.loads(json.dumps(description)))
    scores = scores_of(classifier, parsed_table(corpus.essays[TRAINING:]))
    np.testing.assert_allclose(scores, held_out.scores, atol=5e-3)
    assert (scores.argmax(axis=1) == corpus.targets[TRAINING:]).mean() > 0.85


@pytest.mark.parametrize("name", ["ensemble", "tfidf"])
def test_a_label_that_training_lacks_is_impossible(large, cache, runner, corpus, name):
    split = Split("0", np.flatnonzero(corpus.targets != 1)[5:], np.arange(5))
    [held_out] = system_class(name)(large, cache, runner, corpus).held_out([split])
    for scores in held_out.scores, held_out.inner.scores:
        assert np.isneginf(scores[:, 1]).all()
        assert np.isfinite(scores[:, [0, 2]]).all()


@pytest.mark.parametrize(("name", "large_words"), [("ensemble", 0), ("tfidf", 0), ("tfidf", 10**6)])
def test_a_model_holds_nothing_that_one_writer_wrote_in_all_their_essays(
    settings, cache, runner, essays, name, large_words, tmp_path
):
    secret, shared = "zqx vwy", "jjf ffj"
    text = essays["text"].mask(essays["author"] == "Alpha0", essays["text"] + f" {secret}")
    text = text.mask(essays["author"].isin(["Alpha1", "Beta1"]), text + f" {shared}")
    changed = settings.changed({"ensemble.large_words": large_words, "tfidf.min_df": 1})
    system_class(name)(changed, cache, runner, parsed_corpus(essays.assign(text=text))).fit(
        Location.parse(tmp_path)
    )
    arrays = [
        array for file in tmp_path.glob("*.npz") for array in load_arrays(Location.parse(file)).values()
    ]
    stored = np.concatenate([array for array in arrays if array.dtype == np.uint64])
    for kind in WORDS, CHARACTERS:
        assert not np.isin(kind.ngrams.count(secret.split()).keys, stored).any()
        assert np.isin(kind.ngrams.count(shared.split()).keys, stored).all()


def test_for_new_prompts_the_combiner_learns_from_unseen_prompts_and_writers(
    large, cache, runner, corpus, monkeypatch
):
    seen = []

    def watched(runner, corpus, kinds, plans, penalty):
        seen.extend(plans[0].inner)
        return fit_ridges(runner, corpus, kinds, plans, penalty)

    monkeypatch.setattr(large_members, "fit_ridges", watched)
    system_class("ensemble")(large.changed({"new_prompts": True}), cache, runner, corpus).held_out(
        [split_at(corpus, TRAINING)]
    )
    assert seen
    for split in seen:
        trained, tested = corpus.essays.iloc[split.train], corpus.essays.iloc[split.test]
        assert max(*split.train, *split.test) < TRAINING
        assert not {*trained["author"], *trained["prompt"]} & {*tested["author"], *tested["prompt"]}


@pytest.mark.parametrize("spelling_tells", [True, False])
def test_characters_are_kept_only_where_they_tell_what_words_do_not(spelling_tells):
    random, targets = np.random.default_rng(0), np.arange(300) % 2
    # Every stem is new, so that only its ending can tell the label.
    stems = ["".join(random.choice(list("abcdefgh"), 9)) for _ in targets]
    marks = np.where(random.random(300) < 0.9, targets, 1 - targets)
    texts = [
        f"the {stem}{('xz', 'zx')[mark]}" if spelling_tells else f"the {stem} {('yes', 'no')[mark]}"
        for stem, mark in zip(stems, marks, strict=True)
    ]
    kept = large_members.worth_their_cost([WORDS, CHARACTERS], texts, targets, np.arange(300))
    assert kept == ([WORDS, CHARACTERS] if spelling_tells else [WORDS])


def test_whole_jobs_never_gather_the_text(run, essays, tmp_path, monkeypatch):
    monkeypatch.setattr(Corpus, "annotated", property(lambda _: pytest.fail("The text was gathered.")))
    monkeypatch.setattr(large_members, "WORDS_FOR_EVERY_MEMBER", 0)
    flags = ("--essays", saved(essays, tmp_path), *LARGE)
    run("evaluate", *flags, "--set", "evaluate.folds=2", "--out", tmp_path / "evaluation")
    assert json.loads((tmp_path / "evaluation/metrics.json").read_text())["macro_f1"] > 0.8
    run("train", *flags, "--out", tmp_path / "model")
    run(
        "evaluate",
        "--model",
        tmp_path / "model",
        "--essays",
        saved(invented_essays(5, seed=1), tmp_path, "new.csv"),
        "--out",
        tmp_path / "new",
    )
    answers = pd.read_csv(tmp_path / "new/predictions.csv")
    assert (answers["predicted"] == answers["l1"]).all()


@pytest.mark.parametrize(
    ("large_words", "memory", "remedy"),
    [(10**6, 10**6, "ensemble.large_words"), (0, 10**5, "spark.min_seconds"), (0, 10**3, "--min-essays")],
)
def test_too_much_for_the_machine_is_refused_with_the_setting(
    settings, cache, runner, essays, tmp_path, monkeypatch, large_words, memory, remedy
):
    changed = settings.changed(
        {"ensemble.large_words": large_words, "essays.path": str(saved(essays, tmp_path))}
    )
    system = system_class("tfidf")(changed, cache, runner, load_corpus(changed, cache, runner, frozenset()))
    monkeypatch.setattr(trainable, "machine_memory", lambda: memory)
    with pytest.raises(InputError, match=remedy):
        system.fit(Location.parse(tmp_path / "model"))
