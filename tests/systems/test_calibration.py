from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nli_spark.systems.calibration import Calibration, fit_calibration
from nli_spark.systems.interface import InnerScores


def fitted(scores, targets, words=50, writers=None):
    rows = np.arange(len(scores))
    corpus = SimpleNamespace(
        targets=np.asarray(targets),
        groups=rows if writers is None else writers,
        essays=pd.DataFrame({"words": words}, index=rows),
    )
    return fit_calibration(corpus, InnerScores(rows, scores))


def drawn(random, logits):
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def overconfidence(chances, targets):
    return chances.max(axis=1).mean() - (chances.argmax(axis=1) == targets).mean()


@pytest.mark.parametrize("scale", [0.01, 300.0])
def test_short_and_long_texts_are_both_calibrated_at_any_scale(scale):
    random = np.random.default_rng(0)
    words, scores = random.choice([4, 400], 10_000), random.normal(size=(10_000, 4))
    targets = drawn(random, scores * np.sqrt(words)[:, None] / 5)
    calibration = fitted(scores * scale, targets, words)
    chances = calibration.probabilities(scores * scale, words)
    assert calibration.length_exponent == pytest.approx(0.5, abs=0.05)
    for length in 4, 400:
        assert abs(overconfidence(chances[words == length], targets[words == length])) < 0.02


def test_an_l1_that_is_answered_on_weak_evidence_gets_less_probability_and_the_order_stays():
    random = np.random.default_rng(1)
    logits = random.normal(size=(10_000, 3)) + np.array([1.0, 0, 0])
    scores, targets = logits - [1.0, 0, 0], drawn(random, logits)
    chances = fitted(scores, targets).probabilities(scores, np.full(len(scores), 50))
    assert np.array_equal(chances.argsort(axis=1), scores.argsort(axis=1))
    for l1 in range(3):
        own = scores.argmax(axis=1) == l1
        assert abs(overconfidence(chances[own], targets[own])) < 0.05


@pytest.mark.parametrize("correlation", [0.0, 0.95])
def test_a_writer_is_calibrated_however_alike_their_texts_are(correlation):
    random = np.random.default_rng(2)
    l1s = random.integers(3, size=4000)
    writers = np.repeat(np.arange(len(l1s)), random.choice([1, 6], len(l1s)))
    habits, noise = random.normal(size=(len(l1s), 3))[writers], random.normal(size=(len(writers), 3))
    scores = 0.7 * np.eye(3)[l1s[writers]] + np.sqrt(correlation) * habits + np.sqrt(1 - correlation) * noise
    calibration, words = fitted(scores, l1s[writers], writers=writers), np.full(len(writers), 50)
    chances, many = calibration.of_writers(scores, words, writers), np.bincount(writers) > 1
    assert abs(overconfidence(chances[many], l1s[many])) < 0.03
    assert chances[~many] == pytest.approx(calibration.probabilities(scores, words)[~many[writers]])


def test_a_few_right_answers_do_not_give_certainty():
    scores = np.array([[1.0, 0.0]] * 8)
    assert fitted(scores, [0] * 8).probabilities(scores, np.full(8, 50))[0, 0] == pytest.approx(0.9, abs=1e-3)


def test_an_l1_that_training_lacked_gets_no_probability():
    scores = np.array([[1.0, 0.0, -np.inf]] * 4)
    chances = fitted(scores, [0, 0, 1, 2]).probabilities(scores, np.full(4, 50))
    assert chances[0].tolist() == pytest.approx([0.6, 0.4, 0.0], abs=1e-3)


def test_with_nothing_to_calibrate_on_the_scores_are_taken_as_they_are():
    assert fitted(np.empty((0, 2)), np.empty(0, int)) == Calibration()
