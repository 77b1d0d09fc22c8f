import numpy as np
import pytest

from nli_spark.systems.calibration import fit_temperature, probabilities


@pytest.mark.parametrize("temperature", [0.01, 1.0, 300.0])
def test_the_true_temperature_is_found(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 4))
    targets = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * temperature, targets) == pytest.approx(temperature, rel=0.04)


def test_a_few_right_answers_do_not_give_certainty():
    scores = np.array([[1.0, 0.0]] * 8)
    chance = probabilities(scores, fit_temperature(scores, np.zeros(8, int)))
    assert chance[0, 0] == pytest.approx(0.9, abs=1e-3)


def test_an_l1_that_training_lacked_gets_no_probability():
    scores = np.array([[1.0, 0.0, -np.inf]] * 4)
    chance = probabilities(scores, fit_temperature(scores, np.array([0, 0, 1, 2])))
    assert chance[0].tolist() == pytest.approx([0.6, 0.4, 0.0], abs=1e-3)


def test_nothing_to_calibrate_on_gives_a_neutral_temperature():
    assert fit_temperature(np.empty((0, 2)), np.empty(0, int)) == 1.0
