import numpy as np
import pandas as pd
import pytest

from nli_spark.systems.ensemble import ridge
from nli_spark.systems.ensemble.system import EnsembleSystem
from nli_spark.systems.interface import Split
from tests.invented import invented_essays
from tests.systems.parsed import parsed_corpus

SOLVERS = pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])


def held_out(settings, cache, runner, essays, test, kernel_essays=6000):
    corpus = parsed_corpus(essays.reset_index(drop=True))
    system = EnsembleSystem(
        settings.changed({"ensemble.kernel_essays": kernel_essays}), cache, runner, corpus
    )
    [result], targets = (
        system.held_out([Split("0", np.flatnonzero(~test), np.flatnonzero(test))]),
        corpus.targets,
    )
    right = result.scores.argmax(axis=1) == targets[test]
    return result, right.mean(), result.inner.scores.argmax(axis=1) == targets[result.inner.rows]


@SOLVERS
def test_inner_scores_are_as_often_right_as_held_out_ones(settings, cache, runner, kernel_essays):
    essays = invented_essays(300, favoured_share=0.03)
    _, accuracy, inner_right = held_out(settings, cache, runner, essays, essays.index % 3 == 0, kernel_essays)
    assert 0.6 < accuracy < 0.9
    assert inner_right.mean() == pytest.approx(accuracy, abs=0.1)


@SOLVERS
def test_a_writers_other_essays_do_not_give_the_label_away(settings, cache, runner, kernel_essays):
    once = invented_essays(100, favoured_share=0).assign(author=lambda essays: essays["id"])
    essays = pd.concat([once, once.assign(text=once["text"] + " Again.")])
    _, accuracy, inner_right = held_out(settings, cache, runner, essays, essays.index % 4 == 0, kernel_essays)
    assert accuracy < 0.5 and inner_right.mean() < 0.5


def test_a_held_out_essay_is_scored_alike_whatever_else_is_held_out(settings, cache, runner):
    essays = invented_essays(10, favoured_share=0.1)
    test = essays.index % 5 == 0
    changed = essays.copy()
    changed.loc[5, ["l1", "text"]] = ["Gamma", essays["text"][0] + " Quite new words."]
    assert np.array_equal(
        held_out(settings, cache, runner, essays, test)[0].scores[0],
        held_out(settings, cache, runner, changed, test)[0].scores[0],
    )


@SOLVERS
@pytest.mark.parametrize("writers", [1, 2, 3])
def test_the_smallest_corpora_are_learnt(settings, cache, runner, writers, kernel_essays):
    essays = invented_essays(8, labels=["Alpha", "Beta"], favoured_share=0.6)
    result, accuracy, _ = held_out(
        settings, cache, runner, essays, essays.index % 8 >= writers, kernel_essays
    )
    assert accuracy == 1 and np.isfinite(result.inner.scores).all()


def test_an_l1_that_training_lacks_is_never_the_answer(settings, cache, runner):
    essays = invented_essays(6)
    result, _, _ = held_out(
        settings, cache, runner, essays, ((essays["l1"] == "Beta") | (essays.index % 6 == 0)).to_numpy()
    )
    for scores in result.scores, result.inner.scores:
        assert np.isneginf(scores[:, 1]).all() and np.isfinite(scores[:, [0, 2]]).all()
    assert result.scores.argmax(axis=1)[[0, -1]].tolist() == [0, 2]


def test_a_solver_that_stops_short_says_so(settings, cache, runner, monkeypatch, caplog):
    essays = invented_essays(10)
    held_out(settings, cache, runner, essays, essays.index % 5 == 0, kernel_essays=1)
    assert "Conjugate gradients" not in caplog.text
    monkeypatch.setattr(ridge, "MOST_ITERATIONS", 1)
    held_out(settings, cache, runner, essays, essays.index % 5 == 0, kernel_essays=1)
    assert "Conjugate gradients stopped after 1 passes" in caplog.text
