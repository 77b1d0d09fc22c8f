import numpy as np
import pandas as pd
import pytest

from nli_spark.systems.ensemble.training import NGRAMS, EnsembleTrainer
from nli_spark.systems.interface import Split
from tests.invented import invented_essays

SOLVERS = pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])


def held_out(essays, test, kernel_essays=6000):
    targets, labels = pd.factorize(essays["l1"], sort=True)
    groups = pd.factorize(essays.get("author", essays["id"]))[0]
    counts = [ngrams.count(essays["text"].tolist()) for ngrams in NGRAMS]
    trainer = EnsembleTrainer(counts, targets, groups, len(labels), 0, kernel_essays, seed=0)
    split = Split("0", np.flatnonzero(~test), np.flatnonzero(test))
    result = trainer.held_out((split, np.zeros((len(essays), 0))))
    right = result.scores.argmax(axis=1) == targets[test]
    return result, right.mean(), result.inner.scores.argmax(axis=1) == targets[result.inner.rows]


@SOLVERS
def test_inner_scores_are_as_often_right_as_held_out_ones(kernel_essays):
    essays = invented_essays(300, favoured_share=0.03)
    _, accuracy, inner_right = held_out(essays, essays.index % 3 == 0, kernel_essays)
    assert 0.6 < accuracy < 0.9
    assert inner_right.mean() == pytest.approx(accuracy, abs=0.1)


@SOLVERS
def test_a_writers_other_essays_do_not_give_the_label_away(kernel_essays):
    once = invented_essays(100, favoured_share=0).assign(author=lambda essays: essays["id"])
    essays = pd.concat([once, once.assign(text=once["text"] + " Again.")])
    _, accuracy, inner_right = held_out(essays, essays.index % 4 == 0, kernel_essays)
    assert accuracy < 0.5 and inner_right.mean() < 0.5


def test_a_held_out_essay_is_scored_alike_whatever_else_is_held_out():
    essays = invented_essays(10, favoured_share=0.1)
    test = essays.index % 5 == 0
    changed = essays.copy()
    changed.loc[5, ["l1", "text"]] = ["Gamma", essays["text"][0] + " Quite new words."]
    assert np.array_equal(held_out(essays, test)[0].scores[0], held_out(changed, test)[0].scores[0])


@SOLVERS
@pytest.mark.parametrize("writers", [1, 2, 3])
def test_the_smallest_corpora_are_learnt(writers, kernel_essays):
    essays = invented_essays(8, labels=["Alpha", "Beta"], favoured_share=0.6)
    result, accuracy, _ = held_out(essays, essays.index % 8 >= writers, kernel_essays)
    assert accuracy == 1 and np.isfinite(result.inner.scores).all()


def test_an_l1_that_training_lacks_is_never_the_answer():
    essays = invented_essays(6)
    result, _, _ = held_out(essays, ((essays["l1"] == "Beta") | (essays.index % 6 == 0)).to_numpy())
    for scores in result.scores, result.inner.scores:
        assert np.isneginf(scores[:, 1]).all() and np.isfinite(scores[:, [0, 2]]).all()
    assert result.scores.argmax(axis=1)[[0, -1]].tolist() == [0, 2]
