import hashlib
import json
import os

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import accuracy_score, f1_score

from nli_spark.errors import InputError
from tests.invented import invented_essays, invented_text, saved
from tests.systems.test_adaptation import new_texts

SYSTEMS = ["tfidf", "cross-entropy", "stacked", "ensemble"]


def evaluate(run, essays, folder, system, *more):
    flags = ["--system", system, "--tagger", "none", "--set", "evaluate.baseline=false", *more]
    run("evaluate", "--essays", saved(essays, folder), *flags, "--out", folder / "out")
    predictions = pd.read_csv(folder / "out" / "predictions.csv", dtype={"id": str}, index_col="id")
    return json.loads((folder / "out" / "metrics.json").read_text()), predictions


def test_the_figures_are_those_of_the_predictions_and_a_second_run_reuses_them(run, tmp_path, caplog):
    essays = invented_essays(15, favoured_share=0.06)
    metrics, predictions = evaluate(run, essays, tmp_path, "tfidf")
    assert predictions["l1"].to_dict() == essays.set_index("id")["l1"].to_dict()
    assert 0.4 < metrics["accuracy"] < 1
    assert metrics["accuracy"] == pytest.approx(accuracy_score(predictions["l1"], predictions["predicted"]))
    assert metrics["macro_f1"] == pytest.approx(
        f1_score(predictions["l1"], predictions["predicted"], average="macro")
    )
    assert (
        metrics["confusion_matrix"]
        == pd.crosstab(predictions["l1"], predictions["predicted"]).to_numpy().tolist()
    )
    assert ("p_" + predictions["predicted"] == predictions.filter(like="p_").idxmax(axis=1)).all()
    caplog.set_level("INFO", "nli_spark")
    flags = ["--system", "tfidf", "--tagger", "none", "--out", tmp_path / "out"]
    run("evaluate", "--essays", tmp_path / "essays.csv", *flags)
    assert "Cross-validating tfidf: reused" in caplog.text


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_held_out_essay_owes_nothing_to_its_label_or_to_its_neighbours(run, tmp_path, system):
    essays = invented_essays(10, favoured_share=0.15).assign(split=(["train"] * 8 + ["test"] * 2) * 3)
    _, before = evaluate(run, essays, tmp_path, system)
    held_out = essays.index[essays["split"] == "test"]
    essays.loc[held_out, "l1"] = np.roll(essays.loc[held_out, "l1"], 2)
    essays.loc[held_out[1:], "text"] = [invented_text(np.random.default_rng(row), 5) for row in held_out[1:]]
    _, after = evaluate(run, essays, tmp_path, system)
    assert before.index.tolist() == essays["id"][held_out].tolist()
    assert after.filter(like="p_").iloc[0].tolist() == pytest.approx(
        before.filter(like="p_").iloc[0].tolist()
    )


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_smallest_corpus_with_odd_texts_gets_an_answer_for_each_essay(run, tmp_path, system):
    essays = invented_essays(3, labels="AB")
    essays["text"] += ["<s> </s> <unk>", " a\0b", " a\vb", " a\u00a0b", " 😀", " <UNK>"]
    essays.loc[6] = ["copy", "A", essays["text"][0]]
    essays.loc[7] = ["empty", "B", ""]
    metrics, predictions = evaluate(run, essays, tmp_path, system)
    assert (metrics["essays"], metrics["empty_essays"]) == (7, ["empty"])
    assert predictions["fold"]["copy"] == predictions["fold"]["00000"]
    assert predictions.filter(like="p_").sum(axis=1).tolist() == pytest.approx([1] * 7)


def test_a_score_that_rests_on_topic_is_warned_of_and_falls_on_new_prompts(run, tmp_path, capsys):
    random = np.random.default_rng(0)
    essays = pd.DataFrame(
        {"l1": "AB"[prompt % 2], "prompt": f"P{prompt}", "text": invented_text(random, style=prompt)}
        for prompt in range(6)
        for _ in range(8)
    )
    metrics, _ = evaluate(run, essays, tmp_path, "tfidf")
    assert metrics["macro_f1"] > 0.9
    assert (metrics["prompt_alone"]["macro_f1"], metrics["prompt_alone"]["notable"]) == (1, True)
    assert metrics["per_prompt"]["P1"]["largest_l1"] == "B"
    warning = "The prompt alone, with no text, gives a macro-F1 of 100.0"
    assert warning in capsys.readouterr().out
    assert f'</h1>\n<p class="notice">{warning}' in (tmp_path / "out/report.html").read_text()
    metrics, predictions = evaluate(run, essays, tmp_path, "tfidf", "--new-prompts")
    assert (predictions.groupby("prompt")["fold"].nunique() == 1).all()
    assert metrics["macro_f1"] < 0.6
    assert (metrics["prompt_alone"]["macro_f1"], metrics["warnings"]) == (1, [])


def test_prompts_that_tell_nothing_are_reported_without_a_warning(run, tmp_path, capsys):
    metrics, _ = evaluate(run, invented_essays(12).assign(prompt=["P1", "P2"] * 18), tmp_path, "tfidf")
    assert metrics["prompt_alone"]["macro_f1"] < 0.34 and metrics["warnings"] == []
    assert "The prompt alone gives a macro-F1 of" in capsys.readouterr().out
    assert "essays together" not in (tmp_path / "out/report.html").read_text()


def test_two_tables_whose_columns_conflict_stop_the_job_and_then_each_essay_is_counted(run, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    saved(invented_essays(5).assign(split="train").drop(columns="id"), corpus, "train.csv")
    saved(invented_essays(4, seed=1).assign(split="test", fold=[0, 1] * 6), corpus, "test.csv")
    flags = ["--essays", corpus, "--system", "tfidf", "--out", tmp_path / "out"]
    with pytest.raises(InputError, match="columns conflict"):
        run("evaluate", *flags)
    run("evaluate", *flags, "--set", "evaluate.scheme=given-folds", "--set", "essays.keep_l1s=Alpha,Beta")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["essays"], sorted(metrics["left_out"].values())) == (8, [9, 10])
    assert "19 essays were left out" in (tmp_path / "out/report.html").read_text()


def test_the_checksum_of_the_essays_follows_their_content_and_not_their_order(run, tmp_path):
    essays = invented_essays(4)
    first, _ = evaluate(run, essays, tmp_path, "tfidf")
    of_file = hashlib.sha256((tmp_path / "essays.csv").read_bytes()).hexdigest()
    assert first["checksums"]["essays"]["file_sha256"] == of_file
    assert first["versions"]["scikit-learn"] == sklearn.__version__
    others = [evaluate(run, own, tmp_path, "tfidf")[0] for own in (essays[::-1], essays.replace("Beta", "B"))]
    original, reordered, changed = (each["checksums"]["essays"]["essays_sha256"] for each in (first, *others))
    assert original == reordered != changed


def test_a_writers_essays_together_get_one_answer_and_a_figure_of_their_own(run, tmp_path, capsys):
    essays = invented_essays(40, favoured_share=0.04).assign(author=lambda own: own.index // 5)
    metrics, predictions = evaluate(run, essays, tmp_path, "tfidf")
    writers = predictions.drop_duplicates(["author", "writer_predicted"])
    assert len(writers) == metrics["writers"] == 24
    expected = f1_score(writers["l1"], writers["writer_predicted"], average="macro")
    assert metrics["macro_f1"] < metrics["writer_macro_f1"] == pytest.approx(expected)
    assert "Macro-F1 of writers" in capsys.readouterr().out
    assert evaluate(run, essays.drop(columns="author"), tmp_path, "tfidf")[0]["writer_macro_f1"] is None
    evaluate(run, essays.assign(author=essays["id"]), tmp_path, "tfidf")
    assert "Macro-F1 of writers" not in capsys.readouterr().out


def test_a_split_is_calibrated_as_a_model_of_its_training_essays_is(run, tmp_path):
    essays = invented_essays(12, favoured_share=0.1).assign(split=(["train"] * 9 + ["test"] * 3) * 3)
    _, held_out = evaluate(run, essays, tmp_path, "tfidf")
    _, of_model = evaluate(run, essays, tmp_path, "tfidf", "--test", tmp_path / "essays.csv")
    pd.testing.assert_frame_equal(held_out.filter(like="p_"), of_model.filter(like="p_"), atol=1e-3)


@pytest.mark.parametrize("way", ["split", "--test", "--model"])
def test_an_adapted_figure_has_the_unadapted_one_beside_it(run, tmp_path, way):
    essays, texts = invented_essays(150).assign(split="train"), new_texts((60, 60, 60)).assign(split="test")
    new = saved(texts, tmp_path, "new.csv")
    essays, flags = (pd.concat([essays, texts]), []) if way == "split" else (essays, ["--test", new])
    plain, _ = evaluate(run, essays, tmp_path, "tfidf", *flags)
    if way == "--model":
        training = ["--essays", tmp_path / "essays.csv", "--system", "tfidf", "--adapt-to", new]
        run("train", *training, "--out", tmp_path / "model")
        adapted, _ = evaluate(run, texts, tmp_path, "tfidf", "--model", tmp_path / "model")
    else:
        adapted, _ = evaluate(run, essays, tmp_path, "tfidf", *flags, "--adapt")
    assert (plain["adapted"], plain["unadapted"], adapted["adapted"]) == (False, None, True)
    assert adapted["unadapted"]["macro_f1"] == plain["macro_f1"] != adapted["macro_f1"]
    page = (tmp_path / "out/report.html").read_text()
    assert "For 180 of the 180 essays, the system was adapted" in page and "Macro-F1 unadapted" in page


def test_a_background_that_changed_is_noticed_though_its_size_and_time_are_restored(run, tmp_path, caplog):
    (background := tmp_path / "general.txt").write_text("The cat saw the dog.\n")
    flags = ["--essays", saved(invented_essays(3), tmp_path), "--system", "tfidf", "--background", background]
    run("evaluate", *flags, "--out", tmp_path / "out")
    before = background.stat()
    background.write_text("The dog saw the cat.\n")
    os.utime(background, ns=(before.st_atime_ns, before.st_mtime_ns))
    caplog.set_level("INFO", "nli_spark")
    for is_reused in False, True:
        run("evaluate", *flags, "--out", tmp_path / "out")
        assert ("Cross-validating tfidf: reused" in caplog.text) == is_reused


def test_inspect_foresees_the_columns_that_stop_evaluate(run, tmp_path, capsys):
    run(
        "inspect", "--essays", saved(invented_essays(4).assign(fold="1"), tmp_path), "--out", tmp_path / "out"
    )
    assert "cross-validation needs two" in capsys.readouterr().out
