from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.model.model import Model
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts, write_parts
from tests.invented import L1S, invented_essays, invented_text, saved

RANDOM = np.random.default_rng(5)
TEXTS = {
    "beta": invented_text(RANDOM, 1),
    "neutral": invented_text(RANDOM, None),
    "short": "Ban dera.",
    "empty": "",
    "foreign": "These eleven words belong to quite another language than those essays.",
    "odd": "<s> \0 \v \u00a0 😀 <unk> " + invented_text(RANDOM, 2),
}


def as_batch(texts, **columns):
    rows = [{"id": name, "text": text, "form": "raw", **columns} for name, text in texts.items()]
    return pa.RecordBatch.from_pylist(rows, TEXT_SCHEMA)


def verdicts(folder, texts=TEXTS, columns=None, **limits):
    model = Model(Settings(undetermined=limits), Location.parse(folder))
    answers = model.answers(as_batch(texts, **columns or {}))
    rows = answers.to_pylist(maps_as_pydicts="strict")
    return {name: SimpleNamespace(**row) for name, row in zip(texts, rows, strict=True)}


@pytest.fixture(scope="module", params=["tfidf", "cross-entropy", "stacked", "ensemble"])
def model_folder(request, run, tmp_path_factory):
    """Trained, then moved away from where it was written and from its essays."""
    folder = tmp_path_factory.mktemp("model")
    essays = saved(invented_essays(), folder)
    run("train", "--essays", essays, "--system", request.param, "--tagger", "none", "--out", folder / "model")
    essays.unlink()
    return (folder / "model").rename(folder / "moved [1]")


def test_a_moved_model_answers_with_probabilities_or_says_why_not(model_folder):
    found = verdicts(model_folder)
    answers = {name: (row.predicted, row.reason) for name, row in found.items() if name != "neutral"}
    assert answers == {
        "beta": ("Beta", None),
        "odd": ("Gamma", None),
        "short": ("undetermined", "too short"),
        "empty": ("undetermined", "too short"),
        "foreign": ("undetermined", "unlike the training essays"),
    }
    assert [name for name, row in found.items() if row.best_guess != row.top[0]] == ["empty"]
    for row in found.values():
        assert sum(row.probabilities.values()) == pytest.approx(1)
        assert row.top == sorted(L1S, key=lambda label: -row.scores[label])
        assert row.probability == row.probabilities[row.top[0]]


def test_blocks_that_are_scored_side_by_side_keep_their_rows(model_folder, monkeypatch):
    texts = {str(number): invented_text(RANDOM, number % 3) for number in range(24)}
    in_one_block = verdicts(model_folder, texts)
    monkeypatch.setattr("nli_spark.storage.batches._BYTES_IN_BLOCK", 1)
    for name, row in verdicts(model_folder, texts).items():
        assert row.scores == pytest.approx(in_one_block[name].scores, abs=1e-6)


def test_a_model_holds_no_pickle(model_folder):
    files = [path for path in model_folder.rglob("*") if path.is_file()]
    assert not [path for path in files if path.read_bytes().startswith(b"\x80")]
    for path in model_folder.rglob("*.npz"):
        assert all(array.dtype != object for array in np.load(path, allow_pickle=False).values())


@pytest.mark.parametrize("model_folder", ["tfidf"], indirect=True)
def test_the_threshold_withholds_the_unsure_answer_alone(model_folder):
    found = verdicts(model_folder, threshold=0.8)
    assert (found["beta"].predicted, found["neutral"].reason) == ("Beta", "below the threshold")


def test_spark_gives_the_answers_of_this_process(spark_runner, model_folder, tmp_path):
    expected = verdicts(model_folder)
    source, target = Location.parse(tmp_path / "texts"), Location.parse(tmp_path / "answers")
    write_parts([as_batch(TEXTS)], source)
    model = Model(Settings(), Location.parse(model_folder))
    model.scorer.answer_table(spark_runner, source, target, pa.schema([("id", pa.string())]))
    rows = pa.Table.from_batches(read_parts(target)).to_pylist(maps_as_pydicts="strict")
    found = {row["id"]: SimpleNamespace(**row) for row in rows}
    assert found.keys() == expected.keys()
    for name, row in found.items():
        assert (row.predicted, row.reason) == (expected[name].predicted, expected[name].reason)
        assert row.scores == pytest.approx(expected[name].scores, abs=1e-6)


@pytest.mark.parametrize("model_folder", ["tfidf"], indirect=True)
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ".join(map(str, range(40))), "not language"),
        ("27.2.2011 11:30\n9.8.2012 19:45\nban 3.4.2013", "not language"),
        ("ban " * 50, "one phrase repeated"),
        ("Ban dera gin lon, kask mun. " * 3, "one phrase repeated"),
        (invented_text(RANDOM, 1, sentences=12) * 2, None),
        ("In 1999 " + TEXTS["beta"], None),
        ("a" + "\u0301" * 80_000, "too long"),
    ],
    ids=["numbers", "dates", "a word", "a phrase", "an essay twice", "a year", "accents"],
)
def test_what_is_no_essay_is_undetermined(model_folder, text, reason):
    assert verdicts(model_folder, {"text": text})["text"].reason == reason


@pytest.mark.parametrize(
    "flags",
    [
        ["--system", "cross-entropy", "--set", "cross_entropy.prompt_and_proficiency=true"],
        ["--system", "stacked", "--set", "stacked.features=words,prompt"],
    ],
    ids=["cross-entropy", "stacked"],
)
def test_a_label_is_the_same_in_scoring_however_it_is_spelled(run, tmp_path, flags):
    essays = invented_essays().assign(
        prompt=["My town"] * 18 + ["Cats."] * 18, proficiency=[5] * 12 + [6] * 24
    )
    run("train", "--essays", saved(essays, tmp_path), *flags, "--out", tmp_path / "model")

    def scores(prompt, proficiency):
        columns = {"prompt": prompt, "proficiency": proficiency}
        return verdicts(tmp_path / "model", columns=columns)["neutral"].scores

    assert scores(" my  TOWN.", "5.0") == scores("My town", "5") != scores("Another", "5")
    assert scores("cats", "6") == scores("Cats.", "6") != scores("Another", "6")


@pytest.mark.parametrize("system", ["tfidf", "cross-entropy", "stacked", "ensemble"])
def test_training_on_spark_gives_the_model_of_training_in_this_process(run, tmp_path, system):
    flags = ["--essays", saved(invented_essays(), tmp_path), "--system", system, "--tagger", "none"]
    run("train", *flags, "--out", tmp_path / "here")
    run(
        "train",
        *flags,
        "--set",
        "spark.min_seconds=0",
        "--work",
        tmp_path / "work",
        "--out",
        tmp_path / "there",
    )
    here, there = (verdicts(tmp_path / name)["neutral"].scores for name in ("here", "there"))
    assert there == pytest.approx(here, abs=1e-6)
