import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from nli_spark import NliSparkError
from nli_spark.corpus.words import text_digest
from nli_spark.errors import SettingsError
from nli_spark.model.model import Model, settings_like
from nli_spark.storage.location import Location
from tests.invented import invented_essays, invented_text, saved
from tests.processes import CHECKOUT

ESSAYS = invented_essays().assign(author=[f"w{number // 2}" for number in range(36)])
# No piece of these is in the invented words, or in the other's.
SECRETS = {
    "one": "Zwyxfj Hvcth, 77 Qüçç Wyt, 555-0142",
    "other": "Jözhcf Tčtxv, 88 Yñww Æzq, 393/6696",
}


def contents(folder):
    """Each file's bytes, unpacked."""
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())
        elif path.suffix == ".parquet":
            yield pd.read_parquet(path).to_csv().encode()
        else:
            yield gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def hashes(folder):
    """Every large integer in the arrays, but for the fingerprints of whole texts."""
    files = [np.load(path) for path in folder.rglob("*.npz") if path.name != "training-texts.npz"]
    arrays = [array for file in files for array in file.values() if array.dtype.kind in "iu"]
    return {value for array in arrays for value in array.ravel().tolist() if abs(value) > 2**20}


@pytest.mark.parametrize("flags", [[], ["--new-prompts"]], ids=["default", "new prompts"])
def test_a_default_model_holds_nothing_that_only_one_writer_wrote(run, tmp_path, flags):
    for name, secret in SECRETS.items():
        # The writer repeats it, and in both of their essays.
        planted = ESSAYS["text"].mask(
            ESSAYS["author"] == "w0", ESSAYS["text"] + f" {secret} ban {secret}" * 3
        )
        essays = saved(ESSAYS.assign(text=planted, prompt=["a", "b", "c"] * 12), tmp_path, f"{name}.csv")
        run("train", "--essays", essays, *flags, "--out", tmp_path / name)
        stored = b"\n".join(contents(tmp_path / name)).lower()
        for piece in (word.strip(",") for word in secret.lower().split() if len(word) > 4):
            assert piece.encode() not in stored and json.dumps(piece)[1:-1].encode() not in stored
    # The two corpora differ only in the secret, so a hash that one model has and the other lacks is of it.
    assert hashes(tmp_path / "one") == hashes(tmp_path / "other") != set()


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    flags = ["--system", "tfidf", "--language", "es", "--set", "tfidf.cost=0.5", "--encoding", "latin-1"]
    run("train", "--essays", saved(ESSAYS, folder), *flags, "--out", folder / "model")
    return folder / "model"


def test_a_model_knows_its_training_texts_by_salted_fingerprints(settings, run, folder):
    model = Model(settings, Location.parse(folder))
    texts = [ESSAYS["text"][3], ESSAYS["text"][4].upper(), ESSAYS["text"][3] + " ban"]
    assert model.trained_on(map(text_digest, texts)).tolist() == [True, True, False]
    fewer = folder.parent / "fewer"
    run(
        "train",
        "--essays",
        saved(ESSAYS[1:], folder.parent, "fewer.csv"),
        "--system",
        "tfidf",
        "--out",
        fewer,
    )
    ours, theirs = (set(np.load(each / "training-texts.npz")["fingerprints"]) for each in (folder, fewer))
    assert len(ours) == len(ESSAYS) and ours.isdisjoint(theirs)


def test_the_card_is_printed_and_stored(run, folder, capsys):
    run("inspect", "--model", folder)
    card = (folder / "README.md").read_text()
    assert card in capsys.readouterr().out
    for fact in "`es`", "12  Beta", "tfidf.cost = 0.5", "Macro-F1 is 100.0 (95% interval", "numpy", "asylum":
        assert fact in card


@pytest.mark.parametrize("stored", ["format-1/stacked", "format-2/ensemble"])
def test_an_older_model_has_a_card(run, capsys, stored):
    run("inspect", "--model", CHECKOUT / "tests/fixtures" / stored)
    assert "Japanese" in (card := capsys.readouterr().out) and "None is recorded" in card


def test_inspect_names_both_of_its_inputs(run):
    with pytest.raises(SettingsError, match="--essays or --model"):
        run("inspect", "--seed", 1)


def test_like_gives_the_settings_of_training_and_not_those_of_the_files(settings, folder):
    like = settings.changed(settings_like(Location.parse(folder)))
    assert (like.system, like.annotate.language, like.tfidf.cost) == ("tfidf", "es", 0.5)
    assert (like.essays.path, like.essays.encoding) == (None, "utf-8")
    for stored in "format-1/cross-entropy", "format-2/cross-entropy":
        like = settings.changed(settings_like(Location.parse(CHECKOUT / "tests/fixtures" / stored)))
        assert "characters:3" in like.cross_entropy.families


def test_like_trains_with_those_settings_beneath_the_flags(run, folder, tmp_path):
    essays = saved(invented_essays(6, seed=1), tmp_path)
    run("train", "--like", folder, "--essays", essays, "--seed", 7, "--out", tmp_path / "new")
    card = (tmp_path / "new/README.md").read_text()
    assert all(fact in card for fact in ('system = "tfidf"', "tfidf.cost = 0.5", "seed = 7", "18 essays"))


def test_a_model_of_sentences_answers_for_sentences(run, tmp_path, capsys):
    random = np.random.default_rng(0)
    sentences = ESSAYS.assign(text=[invented_text(random, row // 12, 0.7, 1) for row in range(36)])
    run("train", "--essays", saved(sentences, tmp_path), "--system", "tfidf", "--out", tmp_path / "model")
    for words in 2, 5:
        text = " ".join(invented_text(random, 1, 1.0, 1).split()[:words])
        run("identify", "--model", tmp_path / "model", "--text", text)
        assert capsys.readouterr().out.splitlines()[-1].startswith("Beta\t")


def test_too_short_is_as_short_as_the_model_is_no_better_than_chance(run, tmp_path):
    essays = invented_essays(90, labels=("Alpha", "Beta"))
    # Both L1s have the same three-word texts, and so no system can tell them apart.
    openings = [" ".join(text.split()[:3]) for text in invented_essays(30, 1, ["any"], 0)["text"]]
    essays.loc[0:29, "text"] = essays.loc[90:119, "text"] = openings
    run("train", "--essays", saved(essays, tmp_path), "--system", "tfidf", "--out", tmp_path / "model")
    assert "of 4 or more words" in (tmp_path / "model/README.md").read_text()


def test_like_does_not_vouch_for_the_new_essays_language(run, tmp_path):
    run("train", "--essays", saved(invented_essays(), tmp_path), "--system", "tfidf", "--out", tmp_path / "m")
    spanish = invented_essays()
    spanish["text"] = (
        "Yo creo que la vida de los niños en el campo es muy buena, pero no para todos. " + spanish["id"]
    )
    flags = ["--essays", saved(spanish, tmp_path, "es.csv"), "--like", tmp_path / "m"]
    with pytest.raises(NliSparkError, match="--language"):
        run("train", *flags, "--out", tmp_path / "other")


def test_no_name_reaches_a_model_by_a_filter_a_path_or_two_unsigned_essays(run, tmp_path):
    essays = invented_essays().assign(school="a")
    essays.loc[:1, "text"] += " Zorbulak."
    flags = ["--essays", saved(essays, tmp_path, "zorbulak.csv"), "--where", "school!=zorbulak"]
    flags += ["--file-encoding", "zorbulak.csv=utf-8"]
    run("train", *flags, "--out", tmp_path / "model")
    files = [file for file in (tmp_path / "model").rglob("*") if file.is_file()]
    assert [file.name for file in files if b"zorbulak" in file.read_bytes().lower()] == []


def test_a_name_that_was_masked_is_not_kept_in_the_model(run, tmp_path):
    essays = invented_essays()
    essays.loc[0, "text"] += " I am zorbulak."
    (tmp_path / "names.txt").write_text("zorbulak\n")
    flags = ["--essays", saved(essays, tmp_path), "--mask", tmp_path / "names.txt", "--system", "tfidf"]
    run("train", *flags, "--out", tmp_path / "model")
    assert not any(b"zorbulak" in file.read_bytes() for file in (tmp_path / "model").rglob("*.json"))
