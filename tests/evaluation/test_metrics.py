import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp
from sklearn.metrics import accuracy_score, f1_score

from nli_spark.evaluation.summary import confused_together
from nli_spark.model.metrics import (
    calibration_error,
    corrected_t_test,
    figures,
    holm,
    interval,
    paired_tests,
)


def answers(truth, predicted, writers=None):
    writers = np.arange(len(truth)) if writers is None else writers
    return pd.DataFrame({"l1": truth, "predicted": predicted, "writer": writers})


@given(st.lists(st.tuples(st.sampled_from("ABCDE"), st.sampled_from("ABCDE")), min_size=1, max_size=50))
def test_figures_equal_scikit_learns(pairs):
    truth, predicted = zip(*pairs, strict=True)
    found = figures(answers(truth, predicted))
    assert found.accuracy[0] == pytest.approx(accuracy_score(truth, predicted))
    assert found.macro_f1[0] == pytest.approx(
        f1_score(truth, predicted, average="macro", labels=sorted(set(truth)))
    )


def test_the_interval_is_the_binomial_one_and_copies_by_one_author_do_not_narrow_it():
    truth, predicted = np.zeros(400, int), np.arange(400) % 2
    ends = interval(figures(answers(truth, predicted)).accuracy)
    assert ends == pytest.approx([0.451, 0.549], abs=0.006)
    copies = answers(truth.repeat(9), predicted.repeat(9), np.arange(400).repeat(9))
    assert interval(figures(copies).accuracy) == pytest.approx(ends)


def test_very_many_writers_of_very_many_l1s_keep_the_binomial_interval():
    truth = np.arange(40_000) // 80
    predicted = np.where(np.arange(40_000) % 2, truth, (truth + 1) % 500)
    found = figures(answers(truth, predicted))
    assert found.macro_f1[0] == 0.5
    assert interval(found.accuracy) == pytest.approx([0.4951, 0.5049], abs=0.0005)


def test_differences_are_paired_whatever_the_order_of_the_essays():
    forwards = answers(np.arange(60) % 2, np.arange(60) % 3 % 2)
    assert interval(figures(forwards).macro_f1 - figures(forwards[::-1]).macro_f1) == [0, 0]


def test_calibration_error_of_a_worked_example():
    example = answers(list("AAAA"), list("ABAA")).assign(probability=[0.95, 1.0, 0.55, 0.55])
    assert calibration_error(example)[0] == pytest.approx((0.95 + 0.9) / 4)


def test_an_l1_with_no_essay_is_never_in_the_mean_though_it_is_answered():
    found = figures(answers(list("AABB"), list("ACBB")))
    assert found.macro_f1[0] == pytest.approx((2 / 3 + 1) / 2)
    assert list(found.f1) == ["A", "B"]


@pytest.mark.parametrize("essays_of_a_writer", [1, 6])
def test_the_p_value_of_accuracy_is_mcnemars_by_writers(essays_of_a_writer):
    first, second = (
        answers(["A"] * 26, list(predicted)).loc[np.arange(26).repeat(essays_of_a_writer)]
        for predicted in ("A" * 12 + "B" * 4 + "A" * 10, "B" * 12 + "A" * 4 + "A" * 10)
    )
    of_accuracy, _, _ = paired_tests(first, second)
    assert of_accuracy["difference"] == pytest.approx(8 / 26)
    assert of_accuracy["p_value"] == pytest.approx(binomtest(12, 16).pvalue, abs=0.01)


def test_holms_correction_of_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_the_corrected_t_test():
    differences = np.array([0.01, 0.03, 0.02, 0.00, 0.04])
    assert corrected_t_test(differences, 0) == pytest.approx(ttest_1samp(differences, 0).pvalue)
    # t = 0.02 / sqrt((1/5 + 1/4) * 0.00025) = 1.886, with four degrees of freedom.
    assert corrected_t_test(differences, 1 / 4) == pytest.approx(0.1324, abs=1e-4)
    assert corrected_t_test(np.zeros(5), 1 / 4) == 1
    assert corrected_t_test(differences[:1], 1 / 4) is None


def test_l1s_that_are_taken_for_each_other_become_neighbours():
    family = np.array([0, 1, 2, 0, 1, 2, 0])
    confusion = 1 + 5 * (family[:, None] == family) + 20 * np.eye(7, dtype=int)
    order = confused_together(confusion)
    assert sorted(order) == list(range(7))
    assert np.count_nonzero(np.diff(family[order])) == 2
