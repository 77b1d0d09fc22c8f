import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from nli_spark.evaluation.metrics import Predictions, calibration_error, figures
from nli_spark.evaluation.summary import confused_together


def predictions(truth, predicted, groups=None):
    groups = np.arange(len(truth)) if groups is None else groups
    return Predictions(np.array(truth), np.array(predicted), groups)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=50))
def test_figures_equal_scikit_learns(pairs):
    truth, predicted = zip(*pairs, strict=True)
    found = figures(predictions(truth, predicted), 5)
    assert found.accuracy.value == pytest.approx(accuracy_score(truth, predicted))
    assert found.macro_f1.value == pytest.approx(
        f1_score(truth, predicted, average="macro", labels=sorted(set(truth)))
    )


def test_the_interval_is_the_binomial_one_and_copies_by_one_author_do_not_narrow_it():
    truth, predicted = np.zeros(400, int), np.arange(400) % 2
    interval = figures(predictions(truth, predicted), 2).accuracy.interval
    assert interval == pytest.approx([0.451, 0.549], abs=0.006)
    copies = predictions(truth.repeat(9), predicted.repeat(9), np.arange(400).repeat(9))
    assert figures(copies, 2).accuracy.interval == pytest.approx(interval)


def test_very_many_writers_of_very_many_l1s_keep_the_binomial_interval():
    truth = np.arange(40_000) // 80
    predicted = np.where(np.arange(40_000) % 2, truth, (truth + 1) % 500)
    found = figures(predictions(truth, predicted), 500)
    assert found.macro_f1.value == 0.5
    assert found.accuracy.interval == pytest.approx([0.4951, 0.5049], abs=0.0005)


def test_differences_are_paired_whatever_the_order_of_the_essays():
    truth, predicted, groups = np.arange(60) % 2, np.arange(60) % 3 % 2, np.arange(60)
    forwards = figures(predictions(truth, predicted, groups), 2).macro_f1
    backwards = figures(predictions(truth[::-1], predicted[::-1], groups[::-1]), 2).macro_f1
    assert (forwards - backwards).interval == [0, 0]


def test_calibration_error_of_a_worked_example():
    confidence, right = np.array([0.95, 1.0, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(confidence, right, np.arange(4)).value == pytest.approx((0.95 + 0.9) / 4)


def test_an_l1_with_no_essay_is_never_in_the_mean_whether_or_not_it_is_answered():
    assert figures(predictions([0, 0, 1, 1], [0, 0, 1, 1]), 3).macro_f1.value == 1
    answered = figures(predictions([0, 0, 1, 1], [0, 2, 1, 1]), 3)
    assert answered.macro_f1.value == pytest.approx((2 / 3 + 1) / 2)
    assert answered.f1[2].named("f1") == {"f1": None, "f1_interval": None}


def test_l1s_that_are_taken_for_each_other_become_neighbours():
    family = np.array([0, 1, 2, 0, 1, 2, 0])
    confusion = 1 + 5 * (family[:, None] == family) + 20 * np.eye(7, dtype=int)
    order = confused_together(confusion)
    assert sorted(order) == list(range(7))
    assert np.count_nonzero(np.diff(family[order])) == 2
