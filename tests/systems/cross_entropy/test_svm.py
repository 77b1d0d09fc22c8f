import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from nli_spark.systems.cross_entropy.tuning import SvmTrainer, essay_weights

RANDOM = np.random.default_rng(0)
TARGETS = np.repeat(np.arange(4), [40, 30, 20, 10])
FEATURES = (np.eye(6)[TARGETS] + RANDOM.normal(size=(100, 6))) * [1, 10, 100, 1, 1, 1] + 5
ALIKE = np.ones(100)
NEW = RANDOM.normal(size=(300, 6)) * [1, 10, 100, 1, 1, 1] + 5


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_a_kernel_machine_has_the_margins_of_scikit_learn(kernel):
    svm = SvmTrainer(2, kernel, "one-vs-one", 0).train(FEATURES, TARGETS % 2, ALIKE, 3)
    theirs = SVC(C=3, kernel=kernel, gamma="auto", coef0=1)
    side, pipeline = TARGETS % 2 == 0, make_pipeline(StandardScaler(), theirs)
    margins = pipeline.fit(FEATURES, side, svc__sample_weight=essay_weights(TARGETS % 2)).decision_function(
        NEW
    )
    assert svm.scores(NEW) == pytest.approx(np.column_stack([margins, -margins]))


def test_a_class_a_quarter_the_size_weighs_twice_as_much_an_essay():
    assert essay_weights(np.array([1, 0, 0, 0, 0])) * 6 == pytest.approx([10, 5, 5, 5, 5])


def test_the_highest_score_is_that_of_a_label_with_the_most_votes():
    scaler, votes = StandardScaler().fit(FEATURES), np.zeros((len(NEW), 4))
    for pair in (0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3):
        rows = np.isin(TARGETS, pair)
        weights = essay_weights(TARGETS[rows])
        machine = LinearSVC().fit(scaler.transform(FEATURES[rows]), TARGETS[rows], weights)
        votes[np.arange(len(NEW)), machine.predict(scaler.transform(NEW))] += 1
    winners = (
        SvmTrainer(4, "linear", "one-vs-one", 0).train(FEATURES, TARGETS, ALIKE, 1).scores(NEW).argmax(axis=1)
    )
    assert (votes.max(axis=1) < 3).any()
    assert votes[np.arange(len(NEW)), winners].tolist() == votes.max(axis=1).tolist()


@pytest.mark.parametrize("multiclass", ["one-vs-one", "one-vs-all"])
def test_a_missing_feature_is_an_average_one_and_an_untrained_label_never_wins(multiclass):
    svm = SvmTrainer(5, "linear", multiclass, 0).train(FEATURES, TARGETS, ALIKE, 1)
    missing, average = NEW.copy(), NEW.copy()
    missing[:, 1], average[:, 1] = np.nan, FEATURES[:, 1].mean()
    assert svm.scores(missing) == pytest.approx(svm.scores(average))
    assert np.isneginf(svm.scores(NEW)).all(axis=0).tolist() == [False] * 4 + [True]


def test_the_cost_is_tuned_on_folds_that_keep_a_writer_together():
    writers = np.repeat(np.arange(40), 4)
    features = RANDOM.normal(size=(40, 60))[writers] + RANDOM.normal(size=(160, 60)) / 100
    trainer, training = SvmTrainer(2, "linear", "one-vs-one", 0), (features, writers % 2, np.ones(160))
    cost, inner_scores = trainer.best_cost(*training, writers)
    assert np.mean(trainer.train(*training, cost).scores(features).argmax(axis=1) == writers % 2) > 0.85
    assert np.mean(inner_scores.argmax(axis=1) == writers % 2) < 0.7


def test_mislabelled_essays_with_tiny_weights_do_no_harm():
    truth, is_wrong = np.arange(200) % 2, np.arange(200) < 120
    features = truth[:, None] + RANDOM.normal(size=(200, 2)) / 9
    trainer = SvmTrainer(2, "linear", "one-vs-one", 0)
    for weights, accuracy in ((np.ones(200), 0), (np.where(is_wrong, 1e-4, 1), 1)):
        cost, _ = trainer.best_cost(features, truth ^ is_wrong, weights, np.arange(200))
        svm = trainer.train(features, truth ^ is_wrong, weights, cost)
        assert np.mean(svm.scores(features).argmax(axis=1) == truth) == pytest.approx(accuracy, abs=0.1)
