"""evaluate --model and evaluate --test."""

import json

import pandas as pd
import pytest
from sklearn.metrics import f1_score

from nli_spark.errors import InputError, SettingsError
from tests.invented import invented_essays, saved
from tests.test_stored_formats import FORMAT_2

TRAINING = invented_essays(8, favoured_share=0.1)
OTHERS = invented_essays(6, seed=1, favoured_share=0.1)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return saved(TRAINING, tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="module")
def model(run, training):
    run("train", "--essays", training, "--system", "tfidf", "--out", training.parent / "model")
    return training.parent / "model"


@pytest.fixture
def evaluate(run, tmp_path):
    def evaluated(*flags):
        run("evaluate", *flags, "--out", tmp_path / "out")
        predictions = pd.read_csv(tmp_path / "out/predictions.csv", dtype={"id": str})
        return json.loads((tmp_path / "out/metrics.json").read_text()), predictions

    return evaluated


def test_a_trained_model_answers_as_training_and_testing_in_one_does(
    run, evaluate, training, model, tmp_path
):
    others = saved(OTHERS, tmp_path)
    run("train", "--essays", training, "--tagger", "none", "--out", tmp_path / "ensemble")
    of_model, from_model = evaluate("--model", tmp_path / "ensemble", "--essays", others)
    of_test, from_test = evaluate("--essays", training, "--test", others, "--tagger", "none")
    pd.testing.assert_frame_equal(from_test.drop(columns="baseline"), from_model, check_exact=True)
    assert from_model["id"].tolist() == OTHERS["id"].tolist()
    assert 0.5 < of_model["macro_f1"] == of_test["macro_f1"]
    assert (of_test["essays"], of_test["training_essays"], of_test["warnings"]) == (18, 24, [])
    assert of_test["checksums"]["test"] == of_model["checksums"]["essays"] != of_test["checksums"]["essays"]
    _, from_tfidf = evaluate("--model", model, "--essays", others)
    assert from_test["baseline"].tolist() == from_tfidf["predicted"].tolist()


def test_spark_gives_the_same_answers(evaluate, model, tmp_path):
    flags = ["--model", model, "--essays", saved(OTHERS, tmp_path)]
    pd.testing.assert_frame_equal(evaluate(*flags, "--set", "spark.min_seconds=0")[1], evaluate(*flags)[1])


def test_l1s_that_one_side_has(evaluate, model, tmp_path):
    others = OTHERS.assign(l1=OTHERS["l1"].replace({"Alpha": "ALPHA", "Gamma": "Delta"}))
    metrics, predictions = evaluate("--model", model, "--essays", saved(others, tmp_path))
    assert predictions["l1"].value_counts().to_dict() == {"Alpha": 6, "Beta": 6, "Delta": 6}
    assert "Delta" not in predictions[["predicted", "second", "third"]].to_numpy()
    assert metrics["top_three_accuracy"] == pytest.approx(2 / 3)
    assert (metrics["per_l1"]["Delta"]["f1"], metrics["per_l1"]["Gamma"]["f1"]) == (0, None)
    known = predictions[predictions["l1"] != "Delta"]
    for figures, rows in ((metrics, predictions), (metrics["known_l1s"], known)):
        expected = f1_score(rows["l1"], rows["predicted"], labels=rows["l1"].unique(), average="macro")
        assert figures["macro_f1"] == pytest.approx(expected)
    page = (tmp_path / "out/report.html").read_text()
    assert "not trained on the L1 Delta, so 6 test essays count as mistakes" in page
    assert "No held-out essay has the L1 Gamma" in page


def test_one_short_essay_is_enough_and_an_empty_one_is_counted(evaluate, model, tmp_path):
    others = pd.DataFrame(
        {"id": ["short", "empty"], "l1": "Beta", "text": ["Ban.", ""], "prompt": ["a", "b"]}
    )
    metrics, predictions = evaluate("--model", model, "--essays", saved(others, tmp_path))
    assert predictions["id"].tolist() == ["short"] and predictions["predicted"][0] in metrics["labels"]
    assert (metrics["left_out"], metrics["empty_essays"]) == ({"they have no words": 1}, ["empty"])


def test_the_prompt_alone_tells_nothing_of_a_single_writer(evaluate, model, tmp_path):
    others = OTHERS[:4].assign(author="one", prompt=list("aabb"))
    metrics, _ = evaluate("--model", model, "--essays", saved(others, tmp_path))
    assert metrics["prompt_alone"]["accuracy"] == 0


def test_a_corpus_with_a_test_split_is_trained_on_without_it_and_tested_on_it(evaluate, tmp_path):
    essays = saved(TRAINING.assign(split=(["train"] * 6 + ["test"] * 2) * 3), tmp_path)
    metrics, _ = evaluate("--essays", essays, "--test", essays, "--system", "tfidf")
    assert (metrics["essays"], metrics["training_essays"], metrics["warnings"]) == (6, 18, [])
    assert metrics["left_out"] == {
        "they are in the train split": 18,
        "they are in the test split (in --essays)": 6,
    }


def test_essays_that_the_model_was_trained_on_are_counted_and_not_tested(evaluate, training, model, tmp_path):
    copies = TRAINING[:2].assign(id=["a", "b"], text=TRAINING["text"].str.upper())
    mixed = saved(pd.concat([OTHERS, copies]), tmp_path)
    for flags in ["--model", model, "--essays"], ["--essays", training, "--system", "tfidf", "--test"]:
        metrics, predictions = evaluate(*flags, mixed)
        assert predictions["id"].tolist() == OTHERS["id"].tolist()
        assert metrics["left_out"] == {"the model was trained on them": 2}
        assert "2 because the model was trained on them" in (tmp_path / "out/report.html").read_text()
        with pytest.raises(InputError, match="trained on all 24 essays"):
            evaluate(*flags, training)


def test_a_training_essay_with_a_word_processors_characters_is_recognised_too(evaluate, tmp_path):
    ours = TRAINING.assign(text=TRAINING["text"] + " \ufb01nal hy\u00adphen")
    mixed = saved(pd.concat([OTHERS, ours[:1].assign(id="a")]), tmp_path, "mixed.csv")
    metrics, _ = evaluate("--essays", saved(ours, tmp_path), "--system", "tfidf", "--test", mixed)
    assert metrics["left_out"] == {"the model was trained on them": 1}


def test_a_model_of_format_2_cannot_tell_its_training_essays_and_says_so(evaluate):
    metrics, _ = evaluate("--model", FORMAT_2 / "tfidf", "--essays", FORMAT_2 / "training.csv")
    assert "does not record its training essays" in metrics["warnings"][0]


def test_an_author_on_both_sides_is_named(evaluate, tmp_path):
    ours = saved(TRAINING.assign(author="Writer " + TRAINING["id"]), tmp_path)
    others = saved(OTHERS.assign(author=["writer 00003"] + [""] * 17), tmp_path, "others.csv")
    metrics, _ = evaluate("--essays", ours, "--test", others, "--system", "tfidf")
    assert [warning[:29] for warning in metrics["warnings"]] == ["1 test essays have an author "]


def test_what_cannot_be_tested_is_refused(evaluate, training, model, tmp_path):
    with pytest.raises(InputError, match="They share none"):
        evaluate("--model", model, "--essays", saved(OTHERS.assign(l1="de"), tmp_path))
    with pytest.raises(SettingsError, match="Both --model and --test"):
        evaluate("--model", model, "--essays", training, "--test", training)
    with pytest.raises(SettingsError, match="Both --model and --learning-curve"):
        evaluate("--model", model, "--essays", training, "--learning-curve")
    with pytest.raises(SettingsError, match="is a model of tfidf"):
        evaluate("--model", model, "--essays", training, "--system", "stacked")


def test_the_sheet_of_the_training_essays_does_not_relabel_the_test_essays(evaluate, tmp_path):
    texts, sheet = (
        saved(TRAINING[["id", "text"]], tmp_path),
        saved(TRAINING[["id", "l1"]], tmp_path, "sheet.csv"),
    )
    others = OTHERS.assign(id=OTHERS["id"].to_numpy()[::-1])
    flags = ["--essays", texts, "--metadata", sheet, "--system", "tfidf", "--test"]
    _, predictions = evaluate(*flags, saved(others, tmp_path, "others.csv"))
    assert predictions["l1"].tolist() == others.sort_values("id")["l1"].tolist()


def test_one_sheet_describes_a_training_folder_and_a_test_folder(evaluate, tmp_path):
    others = OTHERS.assign(id="new" + OTHERS["id"])
    for name, essays in ("training", TRAINING), ("test", others):
        (tmp_path / name).mkdir()
        for essay in essays.itertuples():
            (tmp_path / name / f"{essay.id}.txt").write_text(essay.text)
    sheet = saved(pd.concat([TRAINING, others])[["id", "l1"]], tmp_path, "sheet.csv")
    flags = ["--essays", tmp_path / "training", "--metadata", sheet, "--system", "tfidf"]
    _, predictions = evaluate(*flags, "--test", tmp_path / "test")
    assert predictions["l1"].tolist() == others["l1"].tolist()
