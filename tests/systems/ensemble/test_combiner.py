import numpy as np
import pytest
from sklearn.metrics import f1_score

from nli_spark.systems.ensemble.combiner import fit_combiner


def noisy_scores(random, targets, signal):
    return signal * np.eye(targets.max() + 1)[targets] + random.normal(size=(len(targets), targets.max() + 1))


def fitted(by_member, targets, groups=None):
    groups = np.arange(len(targets)) if groups is None else groups
    return fit_combiner(
        np.array(by_member), targets, groups, [0.5] * len(by_member), 0, np.ones(len(targets))
    )


def test_a_useful_member_outweighs_noise_and_a_contrary_one_gets_no_weight():
    random = np.random.default_rng(0)
    targets = random.integers(3, size=1500)
    combiner, _ = fitted([noisy_scores(random, targets, signal) for signal in (1.5, 0, -0.5)], targets)
    useful, noise, contrary = combiner.weights
    assert useful > 1 and noise < useful / 8 and contrary == 0


def test_a_members_scale_makes_no_difference():
    random = np.random.default_rng(1)
    targets = random.choice(3, 400, p=[0.7, 0.2, 0.1])
    scores = noisy_scores(random, targets, 1.5)
    assert fitted([7 * scores], targets)[1] == pytest.approx(fitted([scores], targets)[1], abs=0.02)


def test_the_intercepts_beat_both_equal_and_true_frequencies():
    random, frequencies = np.random.default_rng(2), np.array([0.8, 0.15, 0.05])
    targets = random.choice(3, 20_000, p=frequencies)
    scores = noisy_scores(random, targets, 1)  # with unit noise and signal, these are log-likelihoods
    combined = fitted([scores[:1000]], targets[:1000])[0].scores(scores[None])
    tuned, equal, true = (
        f1_score(targets, each.argmax(axis=1), average="macro")
        for each in (combined, scores, scores + np.log(frequencies))
    )
    assert tuned > max(equal, true) + 0.03


def test_a_rare_l1_is_not_held_back_where_that_gains_next_to_nothing():
    random = np.random.default_rng(2)
    targets = random.choice(3, 2000, p=[0.6, 0.3, 0.1])
    easy, hard = (fitted([noisy_scores(random, targets, signal)], targets)[0] for signal in (6, 2))
    assert np.ptp(easy.intercepts) < np.ptp(hard.intercepts) / 2


def test_an_essays_own_label_does_not_reach_its_inner_scores():
    random = np.random.default_rng(3)
    targets, groups = random.integers(3, size=60), np.arange(60) // 2
    scores = noisy_scores(random, targets, 1)
    # The folds follow each group's first essay, so they stay as they are.
    relabelled = np.where(np.arange(60) == 1, (targets + 1) % 3, targets)
    before, after = (fitted([scores], each, groups)[1] for each in (targets, relabelled))
    assert np.array_equal(before[:2], after[:2]) and not np.array_equal(before, after)


def test_corrections_need_a_text_for_each_pair_of_l1s():
    random, targets = np.random.default_rng(4), np.arange(100)
    few, many = (fitted([noisy_scores(random, targets % n, 2)], targets % n)[0] for n in (10, 20))
    assert few.corrections.shape == (1, 10, 10) and many.corrections is None
