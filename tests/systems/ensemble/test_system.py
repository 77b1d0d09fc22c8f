import json
import pickle
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nli_spark.features.sparse.text import SINGLE_WORDS, TextNgrams
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import Question
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.ensemble.system import EnsembleSystem
from nli_spark.systems.interface import Split
from tests.invented import invented_essays, saved
from tests.systems.parsed import first_essays, parsed_corpus, parsed_table

SOLVERS = pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])
OF_ESSAYS = ["characters", "words", "substitutions", "frames"]
OF_SHORT_TEXTS = ["characters", "characters, naive Bayes", "words", "words, naive Bayes"]


def on_prompts(essays):
    return essays.assign(prompt=(essays.index % 3).map(str))


def cut_short(essays):
    return essays.assign(text=essays["text"].str.split(".").str[0])


def corpus_of(essays):
    return parsed_corpus(essays.assign(prompt=essays.get("prompt")).reset_index(drop=True))


@pytest.fixture
def held_out(settings, cache, runner):
    def fit(essays, test, kernel_essays=6000, weights=None):
        corpus = replace(corpus_of(essays), weights=weights)
        system = EnsembleSystem(
            settings.changed({"ensemble.kernel_essays": kernel_essays}), cache, runner, corpus
        )
        [result] = system.held_out([Split("0", np.flatnonzero(~test), np.flatnonzero(test))])
        right = result.scores.argmax(axis=1) == corpus.targets[test]
        return result, right.mean(), result.inner.scores.argmax(axis=1) == corpus.targets[result.inner.rows]

    return fit


@pytest.mark.parametrize(
    ("prepare", "changes", "names"),
    [
        (on_prompts, {}, OF_ESSAYS),
        (on_prompts, {"new_prompts": True}, OF_ESSAYS),
        (on_prompts, {"ensemble.language_models": False}, OF_ESSAYS[:2]),
        (cut_short, {}, OF_SHORT_TEXTS),
        (lambda essays: on_prompts(cut_short(essays)), {"ensemble.kernel_essays": 1}, OF_SHORT_TEXTS),
    ],
    ids=["default", "new prompts", "two kernels", "short", "short and iterative"],
)
def test_a_stored_model_scores_as_cross_validation_does_and_explains_exactly(
    settings, cache, runner, tmp_path, prepare, changes, names
):
    essays = prepare(
        invented_essays(20, favoured_share=0.15).sample(frac=1, random_state=0, ignore_index=True)
    )
    settings, corpus, folder = settings.changed(changes), corpus_of(essays), Location.parse(tmp_path)
    split = Split("0", *np.split(np.arange(60), [45]))
    [held_out] = EnsembleSystem(settings, cache, runner, corpus).held_out([split])
    description, inner = EnsembleSystem(settings, cache, runner, first_essays(corpus, 45)).fit(folder)
    classifier = EnsembleClassifier.load(settings, folder, json.loads(json.dumps(description)))
    classifier, [test] = pickle.loads(pickle.dumps(classifier)), parsed_table(essays[45:]).to_batches()

    assert list(description["member_weights"]) == names
    assert classifier.scores(test, {}) == pytest.approx(held_out.scores, abs=1e-3)
    assert inner.scores == pytest.approx(held_out.inner.scores, abs=1e-3)
    found = classifier.explain(Question(test.slice(0, 1), {}, l1=2, against=0))
    total = sum(terms.values.sum() for terms in found.in_text.values()) + sum(found.elsewhere.values())
    assert total == pytest.approx(held_out.scores[0, 2] - held_out.scores[0, 0], abs=1e-3)


@SOLVERS
def test_inner_scores_are_as_often_right_as_held_out_ones(held_out, kernel_essays):
    essays = invented_essays(300, favoured_share=0.03)
    _, accuracy, inner_right = held_out(essays, essays.index % 3 == 0, kernel_essays)
    assert 0.6 < accuracy < 0.9
    assert inner_right.mean() == pytest.approx(accuracy, abs=0.1)


@SOLVERS
@pytest.mark.parametrize("prepare", [on_prompts, cut_short])
def test_a_writers_other_essays_do_not_give_the_label_away(held_out, kernel_essays, prepare):
    once = prepare(invented_essays(60, favoured_share=0)).assign(author=lambda essays: essays["id"])
    essays = pd.concat([once, once.assign(id=once["id"] + "b", text=once["text"] + " Again.")])
    _, accuracy, inner_right = held_out(essays, essays.index % 4 == 0, kernel_essays)
    assert accuracy < 0.55 and inner_right.mean() < 0.55


def test_a_held_out_essay_is_scored_alike_whatever_else_is_held_out(held_out):
    essays = on_prompts(invented_essays(10, favoured_share=0.1))
    test, changed = essays.index % 5 == 0, essays.copy()
    changed.loc[5, ["l1", "text"]] = ["Gamma", essays["text"][0] + " Quite new words."]
    assert np.array_equal(held_out(essays, test)[0].scores[0], held_out(changed, test)[0].scores[0])


@SOLVERS
@pytest.mark.parametrize("writers", [1, 2, 3])
def test_the_smallest_corpora_are_learnt(held_out, writers, kernel_essays):
    essays = invented_essays(8, labels=["Alpha", "Beta"], favoured_share=0.6)
    result, accuracy, _ = held_out(essays, essays.index % 8 >= writers, kernel_essays)
    assert np.isfinite(result.scores).all() and np.isfinite(result.inner.scores).all()
    # With one writer of each L1, nothing that tells them apart may be kept.
    assert accuracy == 1 or writers == 1


@SOLVERS
@pytest.mark.parametrize("prepare", [on_prompts, cut_short])
def test_mislabelled_essays_of_little_weight_do_little_harm(held_out, kernel_essays, prepare):
    essays = prepare(invented_essays(24, labels=["Alpha", "Beta"], favoured_share=0.7))
    test, is_wrong = essays.index % 6 == 0, essays.index % 6 > 2
    essays.loc[is_wrong, "l1"] = essays["l1"].map({"Alpha": "Beta", "Beta": "Alpha"})
    assert held_out(essays, test, kernel_essays, weights=np.where(is_wrong, 0.001, 1))[1] == 1


def test_an_l1_that_training_lacks_is_never_the_answer(held_out):
    essays = invented_essays(6)
    result, _, _ = held_out(essays, ((essays["l1"] == "Beta") | (essays.index % 6 == 0)).to_numpy())
    for scores in result.scores, result.inner.scores:
        assert np.isneginf(scores[:, 1]).all() and np.isfinite(scores[:, [0, 2]]).all()
    assert result.scores.argmax(axis=1)[[0, -1]].tolist() == [0, 2]


def test_spark_tasks_fit_the_same_members(settings, cache, runner, spark_runner):
    corpus, split = (
        parsed_corpus(on_prompts(invented_essays(8))),
        Split("0", np.arange(20), np.arange(20, 24)),
    )
    [here], [there] = (
        EnsembleSystem(settings, cache, each, corpus).held_out([split]) for each in (runner, spark_runner)
    )
    assert there.scores == pytest.approx(here.scores, abs=1e-4)


def test_it_trains_and_answers_without_kenlm(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    essays = invented_essays(6)
    run("train", "--essays", saved(essays, tmp_path), "--out", tmp_path / "model")
    capsys.readouterr()
    run("identify", "--model", tmp_path / "model", "--text", essays["text"][7], "--json")
    assert '"predicted": "Beta"' in capsys.readouterr().out


def test_a_substitution_has_the_expected_words_probability_and_needs_two_writers():
    texts = ["good at", "good at", "good at", "good for", "good for", "good with", "good with"]
    substitutions = Substitutions.fit(SINGLE_WORDS, texts, np.array([0, 1, 2, 3, 4, 5, 5]))
    counts = substitutions.count(["", "good in", "good at", ""]).matrix
    # "at" and "for" are expected both after "good" and before the end of a text.
    assert sorted(counts[1].data) == pytest.approx([2 * 2 / 7, 2 * 3 / 7])
    assert counts[2].data == pytest.approx([2 * 2 / 7]) and counts[[0, 3]].nnz == 0


def test_frames_keep_the_common_words_and_no_topic():
    kept = TextNgrams("words", 1, lowercase=True).count(["the of ."]).keys
    frames = TextNgrams("words", 3, lowercase=True, kept_words=kept.tolist())
    town, river, other_order = frames.count(
        ["The mayor of Rome.", "the bank of Po.", "Of Po the bank."]
    ).matrix.toarray()
    assert town.tolist() == river.tolist() != other_order.tolist()


@pytest.mark.real_data
def test_it_beats_tfidf_on_italian_exam_texts_and_is_calibrated(run, real_data, tmp_path):
    run(
        "evaluate", "--essays", real_data / "essays/merlin-italian.csv", "--language", "it", "--out", tmp_path
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["baseline"]["macro_f1_gain"] > 0.03
    assert metrics["calibration_error"] < 0.06
