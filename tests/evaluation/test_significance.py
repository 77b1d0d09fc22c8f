import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from nli_spark.evaluation.metrics import Predictions, corrected_t_test, holm, permutation_test


def answers(right, groups):
    """Every essay has the first of three L1s, and a mistake answers the second."""
    zeros = np.zeros(len(right), int)
    return Predictions(zeros, np.where(right, 0, 1), groups)


@pytest.mark.parametrize("essays_of_a_writer", [1, 6])
def test_the_p_value_of_accuracy_is_mcnemars_by_writers(essays_of_a_writer):
    first = np.array([True] * 12 + [False] * 4 + [True] * 10).repeat(essays_of_a_writer)
    second = np.array([False] * 12 + [True] * 4 + [True] * 10).repeat(essays_of_a_writer)
    writers = np.arange(26).repeat(essays_of_a_writer)
    of_accuracy, _, _, *of_absent_l1s = permutation_test(answers(first, writers), answers(second, writers), 3)
    assert of_accuracy == pytest.approx(binomtest(12, 16).pvalue, abs=0.01)
    assert np.isnan(of_absent_l1s).all()


def test_holms_correction_of_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_the_corrected_t_test():
    differences = np.array([0.01, 0.03, 0.02, 0.00, 0.04])
    assert corrected_t_test(differences, 0) == pytest.approx(ttest_1samp(differences, 0).pvalue)
    # t = 0.02 / sqrt((1/5 + 1/4) * 0.00025) = 1.886, with four degrees of freedom.
    assert corrected_t_test(differences, 1 / 4) == pytest.approx(0.1324, abs=1e-4)
    assert corrected_t_test(np.zeros(5), 1 / 4) == 1
    assert corrected_t_test(differences[:1], 1 / 4) is None
