import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.utils import estimator_checks

from nli_spark import NliClassifier, NliSparkError
from tests.invented import L1S, invented_essays

ESSAYS, NEW = invented_essays(8), invented_essays(2, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return NliClassifier().fit(ESSAYS["text"].tolist(), ESSAYS["l1"].tolist())


def test_it_works_in_cross_validation():
    scores = cross_val_score(NliClassifier("tfidf"), ESSAYS["text"], ESSAYS["l1"], cv=2, scoring="f1_macro")
    assert scores.min() > 0.9


@pytest.mark.parametrize(
    "texts",
    [
        NEW["text"].tolist(),
        NEW["text"].set_axis(range(9, 15)),
        NEW["text"].to_numpy(),
        NEW,
        NEW[["text"]].to_numpy(),
    ],
    ids=["list", "series", "array", "frame", "column"],
)
def test_it_takes_lists_and_pandas(fitted, texts):
    assert fitted.predict(texts).tolist() == NEW["l1"].tolist()
    assert fitted.predict_proba(texts).sum(axis=1) == pytest.approx(1)


def test_no_texts_have_no_answers_and_missing_ones_are_named(fitted):
    assert fitted.predict_proba([]).shape == (0, 3)
    with pytest.raises(ValueError, match="no text at position 0, 2, 3"):
        fitted.predict([None, NEW["text"][0], " ", np.nan])
    with pytest.raises(ValueError, match="position 1, or one that is longer"):
        fitted.predict([NEW["text"][0], "word " * 100_001])


def test_many_texts_keep_their_order_across_batches(fitted):
    short = [text[:60] for text in NEW["text"]]
    assert fitted.predict_proba(short * 170) == pytest.approx(np.tile(fitted.predict_proba(short), (170, 1)))


def test_the_decision_function_agrees_with_the_answers(fitted):
    assert np.exp(fitted.decision_function(NEW)) == pytest.approx(fitted.predict_proba(NEW))
    two = NliClassifier("tfidf").fit(ESSAYS["text"][:16], ESSAYS["l1"][:16] == "Beta")
    assert (two.decision_function(NEW[:4]) > 0).tolist() == two.predict(NEW[:4]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("system", ["ensemble", "tfidf", "cross-entropy", "stacked"])
def test_the_heavier_of_two_labels_for_one_style_wins(system):
    essays = invented_essays(12, labels=("Alpha", "Gamma"))
    essays.loc[6:11, "l1"] = "Beta"
    for heavy in "Alpha", "Beta":
        weights = np.where(essays["l1"].isin([heavy, "Gamma"]), 1, 0.001)
        classifier = NliClassifier(system).fit(essays["text"], essays["l1"], sample_weight=weights)
        assert classifier.predict(invented_essays(4, seed=2)[:4]).tolist() == [heavy] * 4


def test_a_text_of_no_weight_is_left_out():
    weighted = NliClassifier("tfidf").fit(ESSAYS["text"], ESSAYS["l1"], sample_weight=ESSAYS["l1"] != "Beta")
    assert weighted.classes_.tolist() == ["Alpha", "Gamma"]
    for wrong in [0] * 24, [-1] + [1] * 23, [np.nan] * 24, [1] * 23:
        with pytest.raises(ValueError, match="sample_weight"):
            NliClassifier("tfidf").fit(ESSAYS["text"], ESSAYS["l1"], sample_weight=wrong)


def test_a_grid_reaches_single_settings():
    settings = {"tfidf.min_df": 1}
    search = GridSearchCV(NliClassifier("tfidf", settings=settings), {"settings__tfidf.cost": [0.5]}, cv=2)
    best = search.fit(ESSAYS["text"], ESSAYS["l1"]).best_estimator_
    assert best.settings == {"tfidf.min_df": 1, "tfidf.cost": 0.5} and settings == {"tfidf.min_df": 1}
    assert best.set_params(settings__tfidf__cost=2).get_params()["settings__tfidf.cost"] == 2


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_estimators_unfitted",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_numbers(check):
    getattr(estimator_checks, check)("NliClassifier", NliClassifier())


class OfNumbers(NliClassifier):
    """Spells each row of numbers as a text, so that the checks that fit on numbers can run."""

    def fit(self, X, y, groups=None, sample_weight=None):
        return super().fit(self._spelled(X), y, groups, sample_weight)

    def predict_proba(self, X):
        return super().predict_proba(self._spelled(X))

    def _spelled(self, X):
        return [" ".join(f"{at}x{value:.6f}" for at, value in enumerate(row)) for row in np.asarray(X)]


@pytest.mark.parametrize(
    "check",
    [
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_estimators_pickle",
        "check_fit_idempotent",
        "check_fit_score_takes_y",
        "check_methods_subset_invariance",
        "check_methods_sample_order_invariance",
        "check_decision_proba_consistency",
        "check_pipeline_consistency",
        "check_requires_y_none",
        "check_sample_weights_list",
    ],
)
def test_scikit_learns_checks_that_fit(check):
    getattr(estimator_checks, check)("NliClassifier", OfNumbers("tfidf"))


def test_labels_keep_their_type_and_order(tmp_path):
    numbers = ESSAYS["l1"].map({"Alpha": 10, "Beta": 9, "Gamma": 100})
    classifier = NliClassifier("tfidf").fit(ESSAYS["text"], numbers)
    classifier.save(tmp_path)
    for each in classifier, NliClassifier.load(tmp_path):
        assert each.classes_.tolist() == [9, 10, 100]
        assert each.predict(NEW["text"]).tolist() == [10, 10, 9, 9, 100, 100]


def test_the_classes_are_those_that_the_settings_leave():
    essays = invented_essays(6)
    settings = {"essays.rename_l1s": {"Beta": "Other", "Gamma": "Other"}}
    classifier = NliClassifier("tfidf", settings=settings).fit(essays["text"], essays["l1"])
    assert classifier.classes_.tolist() == ["Alpha", "Other"]
    assert classifier.predict(essays["text"][::6]).tolist() == ["Alpha", "Other", "Other"]


def test_groups_are_writers():
    with pytest.raises(NliSparkError, match=r"too few essays for Alpha \(1\)"):
        NliClassifier("tfidf").fit(ESSAYS["text"], ESSAYS["l1"], groups=ESSAYS["l1"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Author", None),
        ("who", {"essays.columns.author": "who"}),
        ("author", {"essays.columns.author": "who", "essays.columns.text": "essay"}),
    ],
)
def test_the_column_of_writers_is_found_as_the_jobs_find_it(name, settings):
    essays = pd.DataFrame({"Text": ESSAYS["text"], name: ESSAYS["l1"]})
    with pytest.raises(NliSparkError, match=r"too few essays for Alpha \(1\)"):
        NliClassifier("tfidf", settings=settings).fit(essays, ESSAYS["l1"])


def test_the_groups_of_cross_validation_reach_the_fit():
    given = {"params": {"groups": np.arange(24) // 4}, "cv": GroupKFold(2), "error_score": "raise"}
    with config_context(enable_metadata_routing=True), pytest.raises(NliSparkError, match="too few essays"):
        cross_val_score(NliClassifier("tfidf"), ESSAYS["text"], ESSAYS["l1"], **given)


def test_it_is_the_same_once_saved_or_pickled(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in NliClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert tuple(copy.classes_) == L1S
        assert np.array_equal(copy.predict_proba(NEW), fitted.predict_proba(NEW))
    with pytest.raises(NotFittedError):
        clone(fitted).predict(NEW)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (ESSAYS["text"][0], ESSAYS["l1"], "list of strings or a pandas object, and is a str"),
        (ESSAYS.rename(columns={"text": "body"}), ESSAYS["l1"], "several columns, so name one text"),
        (
            [text.split() for text in ESSAYS["text"]],
            ESSAYS["l1"],
            r"X\[0\]` must be a string, and is a list",
        ),
        (ESSAYS["text"], ESSAYS["l1"][1:], "23 values, not one for each of 24"),
        (ESSAYS["text"], ESSAYS["l1"].mask(ESSAYS.index == 3), "no L1 for 1 of"),
        (ESSAYS["text"], pd.Series(["a", "A"] * 12), "differ only in case"),
        (ESSAYS["l1"], ESSAYS["text"], "24 L1s in 24 essays"),
    ],
    ids=["a string", "no text column", "tokens", "lengths", "a gap", "case", "swapped"],
)
def test_a_wrong_argument_is_named_and_no_essay_is_shown(texts, labels, message):
    with pytest.raises(NliSparkError, match=message) as raised:
        NliClassifier("tfidf").fit(texts, labels)
    assert not any(text[:15] in str(raised.value) for text in ESSAYS["text"])


def test_untidy_labels_survive_saving_and_a_text_without_words_is_refused(tmp_path):
    essays = invented_essays()
    NliClassifier("tfidf").fit(essays["text"], essays["l1"] + " ").save(tmp_path)
    loaded = NliClassifier.load(tmp_path)
    assert loaded.classes_.tolist() == ["Alpha ", "Beta ", "Gamma "]
    with pytest.raises(NliSparkError, match="position 1"):
        loaded.predict([essays["text"][0], "... \u200b"])
