import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from nli_spark.features.sparse.sentences import Essays, Sentences
from nli_spark.settings.systems import Architecture, StackedFeature
from nli_spark.storage.location import Location
from nli_spark.systems.interface import grouped_splits
from nli_spark.systems.stacked.classifier import LevelModel, StackedClassifier
from nli_spark.systems.stacked.system import StackedSystem
from tests.invented import invented_essays
from tests.systems.parsed import first_essays, parsed_corpus, parsed_table, scores_of, split_at

TRAINING = 30
ALL_FEATURES = get_args(StackedFeature)


@pytest.fixture(scope="module")
def corpus():
    essays = invented_essays(each=14).sample(frac=1, random_state=0, ignore_index=True)
    return parsed_corpus(essays.assign(prompt=np.resize(["cats", "dogs", None], len(essays))))


def with_architecture(settings, architecture, features=ALL_FEATURES):
    return settings.changed({"stacked": {"architecture": architecture, "features": features}})


def trained(settings, cache, runner, corpus, folder):
    description, inner = StackedSystem(settings, cache, runner, corpus).fit(Location.parse(folder))
    stored = json.loads(json.dumps(description, sort_keys=True))
    return StackedClassifier.load(settings, Location.parse(folder), stored), inner


@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_held_out_scores_are_those_of_a_stored_model_that_never_met_the_essays(
    settings, cache, runner, corpus, tmp_path, architecture
):
    settings = with_architecture(settings, architecture)
    [held_out] = StackedSystem(settings, cache, runner, corpus).held_out([split_at(corpus, TRAINING)])
    classifier, inner = trained(settings, cache, runner, first_essays(corpus, TRAINING), tmp_path)

    np.testing.assert_allclose(scores_of(classifier, corpus.annotated)[TRAINING:], held_out.scores, atol=1e-4)
    np.testing.assert_allclose(inner.scores, held_out.inner.scores, atol=1e-4)
    assert np.mean(held_out.scores.argmax(axis=1) == corpus.targets[TRAINING:]) > 0.9


def test_no_sentence_feature_comes_from_a_model_that_saw_its_author(settings, cache, runner, monkeypatch):
    # Each author signs every sentence of two essays, and nothing else tells the L1.
    essays = invented_essays(each=20, favoured_share=0)
    essays["author"] = [f"{number // 2 * 7919:x}" for number in range(len(essays))]
    essays["text"] = [text.replace(".", f" {name}.") for text, name in essays[["text", "author"]].values]
    corpus = parsed_corpus(essays)
    split = grouped_splits(np.arange(len(essays)), corpus.targets, corpus.groups, 3, seed=0)[0]
    given, documents = [], Essays.as_documents
    monkeypatch.setattr(Essays, "as_documents", lambda *own: given.append(own[-1]) or documents(*own))
    system = StackedSystem(with_architecture(settings, "stacked", ["words"]), cache, runner, corpus)
    system.held_out([split])

    [probabilities] = given
    assert np.isfinite(probabilities).all()
    assert np.mean(probabilities.argmax(axis=1) == corpus.targets.repeat(5)) < 0.5
    [(truth, leaked)] = system.sentence_predictions([replace(split, test=split.train)])
    assert np.mean(leaked == truth) > 0.95


@pytest.mark.parametrize("architecture", ["stacked", "not-stacked", "average"])
def test_mislabelled_essays_with_tiny_weights_do_no_harm(settings, cache, runner, corpus, architecture):
    is_wrong = np.arange(len(corpus.targets)) < TRAINING * 0.6
    noisy = replace(corpus, targets=(corpus.targets + is_wrong) % 3)

    def accuracy(weights):
        own = with_architecture(settings, architecture, ["words"])
        system = StackedSystem(own, cache, runner, replace(noisy, weights=weights))
        [result] = system.held_out([split_at(corpus, TRAINING)], calibrated=False)
        return np.mean(result.scores.argmax(axis=1) == corpus.targets[TRAINING:])

    assert accuracy(None) < 0.6 < 0.9 < accuracy(np.where(is_wrong, 1e-6, 1))


def test_the_document_classifier_gets_five_summaries_of_each_l1(settings, cache, runner, corpus, tmp_path):
    trained(with_architecture(settings, "stacked"), cache, runner, corpus, tmp_path)
    stored = np.load(tmp_path / "documents.npz")
    assert len(stored["dense.spans"]) == 4 + 4 + 5 * len(corpus.labels)
    assert stored["linear.weights"][-5 * len(corpus.labels) :].any(axis=1).all()


def test_shuffled_labels_give_chance(settings, cache, runner):
    essays = invented_essays(each=40)
    corpus = parsed_corpus(essays.assign(l1=np.random.default_rng(0).permutation(essays["l1"])))
    splits = grouped_splits(np.arange(len(essays)), corpus.targets, corpus.groups, 2, seed=0)
    results = StackedSystem(settings, cache, runner, corpus).held_out(splits)
    predicted = np.concatenate([result.scores.argmax(axis=1) for result in results])
    truth = corpus.targets[np.concatenate([split.test for split in splits])]
    assert np.mean(predicted == truth) == pytest.approx(1 / 3, abs=0.13)


def test_architectures_share_the_extraction_and_the_sentence_fits(
    settings, cache, runner, corpus, monkeypatch
):
    split = split_at(corpus, TRAINING)
    split = replace(split, test=split.test[::-1])
    StackedSystem(with_architecture(settings, "stacked"), cache, runner, corpus).held_out([split])
    monkeypatch.delattr(LevelModel, "probabilities")
    monkeypatch.delattr(Sentences, "values")

    StackedSystem(with_architecture(settings, "not-stacked", ["lemmas"]), cache, runner, corpus).held_out(
        [split]
    )
    system = StackedSystem(with_architecture(settings, "vote"), cache, runner, corpus)
    system.held_out([split])
    [(truth, predicted)] = system.sentence_predictions([split])
    np.testing.assert_array_equal(truth, corpus.targets[split.test].repeat(5))
    assert np.mean(truth == predicted) > 0.8


@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_an_l1_that_training_lacks_is_impossible(settings, cache, runner, corpus, architecture):
    one_of_each = np.array([np.flatnonzero(corpus.targets == label)[0] for label in (0, 2)])
    split = replace(split_at(corpus, TRAINING), train=one_of_each)
    [result] = StackedSystem(with_architecture(settings, architecture), cache, runner, corpus).held_out(
        [split]
    )
    assert np.isneginf(result.scores[:, 1]).all()
    assert np.isfinite(result.scores[:, [0, 2]]).all()
    assert not np.isnan(result.inner.scores).any()


def test_odd_essays_are_scored_and_an_unseen_prompt_has_no_effect(settings, cache, runner, corpus, tmp_path):
    classifier, _ = trained(with_architecture(settings, "stacked"), cache, runner, corpus, tmp_path)
    texts = [*[corpus.essays["text"][0]] * 3, "", "x", "<s> \0 😀", "ban dera " * 40_000, ""]
    essays = pd.DataFrame({"text": texts, "prompt": [None, "birds", *["cats"] * 6]})
    scores = scores_of(classifier, parsed_table(essays))
    assert scores.shape == (len(texts), 3)
    assert np.isfinite(scores).all()
    assert scores[0].tolist() == scores[1].tolist() != scores[2].tolist()
