import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from nli_spark.errors import SettingsError
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Split
from nli_spark.systems.tfidf import system
from nli_spark.systems.tfidf.classifier import TfidfClassifier
from nli_spark.systems.tfidf.system import TfidfSystem
from tests.invented import invented_essays
from tests.systems.parsed import first_essays, parsed_corpus, parsed_table, scores_of, split_at

TRAINING = 40


@pytest.fixture(scope="module")
def corpus():
    return parsed_corpus(invented_essays(each=18).sample(frac=1, random_state=0, ignore_index=True))


def test_scores_are_those_of_the_usual_script(settings, cache, runner, corpus):
    common = {"min_df": 2, "sublinear_tf": True}
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), **common)
    characters = TfidfVectorizer(analyzer="char", lowercase=False, ngram_range=(1, 5), **common)
    script = make_pipeline(make_union(words, characters), LinearSVC(class_weight="balanced"))
    script.fit(corpus.essays["text"][:TRAINING], corpus.targets[:TRAINING])

    [result] = TfidfSystem(settings, cache, runner, corpus).held_out([split_at(corpus, TRAINING)])

    expected = script.decision_function(corpus.essays["text"][TRAINING:])
    np.testing.assert_allclose(result.scores, expected, atol=0.01)
    assert sorted(result.inner.rows) == list(range(TRAINING))


def test_a_stored_model_scores_as_cross_validation_does_in_any_block(
    settings, cache, runner, corpus, tmp_path
):
    [result] = TfidfSystem(settings, cache, runner, corpus).held_out([split_at(corpus, TRAINING)])
    folder = Location.parse(tmp_path)
    description, _ = TfidfSystem(settings, cache, runner, first_essays(corpus, TRAINING)).fit(folder)
    classifier = TfidfClassifier.load(settings, folder, json.loads(json.dumps(description)))
    # A long essay divides the batch into blocks.
    essays = corpus.essays.assign(text=corpus.essays["text"].mask(corpus.essays.index == 5, "ban " * 99_000))
    np.testing.assert_allclose(
        scores_of(classifier, parsed_table(essays))[TRAINING:], result.scores, atol=1e-5
    )


@pytest.fixture
def own_scores(settings, cache, runner):
    """The scores of every text, from a model of the texts of `train`."""

    def fit(texts, l1s, train=None, weights=None):
        rows = np.arange(len(texts))
        corpus = parsed_corpus(pd.DataFrame({"id": rows.astype(str), "l1": l1s, "text": texts}))
        split = Split("0", rows if train is None else rows[train], rows)
        tfidf = TfidfSystem(settings, cache, runner, replace(corpus, weights=weights))
        return tfidf.held_out([split], calibrated=False)[0].scores

    return fit


@pytest.mark.parametrize("present", [[2], [1, 3], [0, 1, 3]])
def test_trained_labels_are_learned_and_others_are_impossible(own_scores, present):
    targets = np.arange(20) // 5
    names, train = np.array(list("abcd"))[targets], np.isin(targets, present)
    scores = own_scores(names, names, train)
    np.testing.assert_array_equal(scores.argmax(axis=1)[train], targets[train])
    assert np.isfinite(scores[:, present]).all()
    assert np.isneginf(np.delete(scores, present, axis=1)).all()


def test_with_no_features_all_labels_tie(own_scores):
    assert not own_scores(list("abcd"), list("AAAB")).any()


@pytest.mark.parametrize(("weight", "winner"), [(1, 1), (0.01, 0)])
def test_a_class_wins_by_its_weights_and_not_by_its_size(own_scores, weight, winner):
    # "b" is 4 of the 40 texts of A, and both texts of B.
    weights = np.repeat([1.0, weight], [40, 2])
    scores = own_scores(["a"] * 36 + ["b"] * 6, ["A"] * 40 + ["B"] * 2, weights=weights)
    assert scores[-1].argmax() == winner


@pytest.mark.integration
def test_processes_give_the_very_scores_of_one_process(settings, cache, runner, corpus, monkeypatch):
    tfidf, splits = TfidfSystem(settings, cache, runner, corpus), [split_at(corpus, n) for n in (30, 40)]
    in_one = tfidf.held_out(splits)
    monkeypatch.setattr(system, "COUNTS_WORTH_PROCESSES", 0)
    for one, other in zip(in_one, tfidf.held_out(splits), strict=True):
        np.testing.assert_array_equal(one.scores, other.scores)


def test_settings_that_leave_no_features_are_refused(settings):
    with pytest.raises(SettingsError, match="no features"):
        settings.changed({"tfidf": {"word_order": 0, "character_order": 0}})


@pytest.mark.real_data
def test_macro_f1_is_that_of_the_usual_script(run, real_data, tmp_path):
    essays = real_data / "essays" / "merlin-italian.csv"
    run("evaluate", "--essays", essays, "--language", "it", "--system", "tfidf", "--out", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["macro_f1"] == pytest.approx(0.772, abs=0.01)
