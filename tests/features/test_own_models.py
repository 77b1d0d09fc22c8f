"""A user's own ARPA and binary files as background models."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nli_spark import NliClassifier
from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.errors import ModelError
from nli_spark.features.background import Background
from nli_spark.features.streams import Family
from nli_spark.features.tokens import GeneralText
from nli_spark.model.model import Model
from nli_spark.storage.location import Location
from tests.invented import L1S, invented_essays, saved
from tests.lm.test_loading import ARPA, AS_SAVED, OWN

TOKENS, SUFFIXES = Family("tokens", 3, True), Family("suffixes4", 3, True)
TWO_FAMILIES = ["--set", "cross_entropy.families=tokens:3,suffixes4:3"]


@pytest.fixture
def models_of(settings, cache, runner):
    def models(path, families=(TOKENS, SUFFIXES), **changes):
        own = settings.changed({"cross_entropy.background_models": str(path), **changes})
        return Background(own, cache, runner).models(
            prepare_annotator(own, cache, runner, frozenset({"tokens"})), families
        )

    return models


@pytest.fixture(scope="module")
def essays(tmp_path_factory):
    table = invented_essays()
    # Words that the model knows, in amounts that differ from essay to essay.
    table["text"] += [" The owl saw a mouse." * (number % 3) for number in range(len(table))]
    return saved(table, tmp_path_factory.mktemp("essays"))


@pytest.mark.parametrize("how", [how for how in AS_SAVED if "binary" not in how])
def test_a_file_models_the_tokens_however_it_was_saved(models_of, tmp_path, how):
    (tmp_path / "own.lm").write_bytes(AS_SAVED[how])
    [(family, file)] = models_of(tmp_path / "own.lm").items()
    assert family == TOKENS
    assert file.read_bytes() == models_of(OWN / "tokens.arpa")[TOKENS].read_bytes()
    found, expected = GeneralText.read(file), GeneralText.read(Location.parse(OWN / "tokens.arpa"))
    assert found.words == expected.words and found.trigram_shares == pytest.approx(expected.trigram_shares)


def test_the_names_in_a_folder_tell_the_families(models_of, tmp_path):
    shutil.copy(OWN / "tokens.bin", tmp_path / "suffixes4.bin")
    shutil.copy(OWN / "tokens.bin", tmp_path / "Tokens_3.binary")
    shutil.copy(OWN / "tokens.arpa", tmp_path / "tokens.arpa")
    (tmp_path / "notes.txt").write_text("Not a model.")
    found = models_of(tmp_path, (TOKENS, SUFFIXES, Family("tokens", 2, True), Family("characters", 6, True)))
    assert {family.name: file.name for family, file in found.items()} == {
        "tokens:3": "Tokens_3.binary",
        "suffixes4:3": "suffixes4.bin",
        "tokens:2": "background.arpa",
    }


def test_text_gives_the_models_that_the_files_do_not(models_of):
    found = models_of(OWN / "tokens.bin", **{"background.path": "sample:background.txt"})
    assert found[TOKENS].name == "tokens.bin"
    assert b"\ttion\t" in found[SUFFIXES].read_bytes()


def test_files_that_cannot_serve_are_refused(models_of, tmp_path):
    with pytest.raises(ModelError, match=r"has both tokens\.arpa and tokens\.bin"):
        models_of(OWN)
    with pytest.raises(ModelError, match=r"taken to model tokens.*as in suffixes4\.arpa"):
        models_of(OWN / "tokens.arpa", [SUFFIXES])
    with pytest.raises(ModelError, match=r"background\.txt is no ARPA model.*--background\b"):
        models_of("sample:background.txt")
    (tmp_path / "cut.arpa").write_bytes(ARPA[:-50])
    with pytest.raises(ModelError, match=r"cut\.arpa"):
        models_of(tmp_path / "cut.arpa")


def test_the_file_changes_the_features_of_its_family_alone(run, essays, tmp_path):
    new = pd.DataFrame({"id": ["new"], "text": ["The mouse hid. Ban ber."]})
    both = saved(pd.concat([pd.read_csv(essays, dtype=str)[:1], new]), tmp_path)
    run("build_l1_models", "--essays", essays, *TWO_FAMILIES, "--out", tmp_path / "l1")

    def features(name, *flags):
        flags = ["--essays", both, "--l1-models", tmp_path / "l1", *flags]
        run("score_essays", *flags, "--out", tmp_path / name)
        table = pd.read_parquet(tmp_path / name / "features").sort_values("id")
        assert table["left_out"].tolist() == [True, False]
        return [table[[f"{family.stem}_{l1}" for l1 in L1S]].to_numpy() for family in (TOKENS, SUFFIXES)]

    pooled_tokens, pooled_suffixes = features("pooled")
    tokens, suffixes = features("own", "--background-models", OWN / "tokens.bin")
    assert suffixes == pytest.approx(pooled_suffixes)
    # Another background moves an essay's distance from every L1 by the same amount.
    shift = tokens - pooled_tokens
    assert np.abs(shift).min() > 0.1 and np.ptp(shift, axis=1) == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("by_reference", [False, True])
def test_a_model_keeps_the_file_or_refers_to_it(run, settings, essays, tmp_path, by_reference):
    own = Path(shutil.copy(OWN / "tokens.bin", tmp_path / "own.bin"))
    flags = ["--essays", essays, "--system", "cross-entropy", *TWO_FAMILIES, "--out", tmp_path / "model"]
    reference = ["--set", f"cross_entropy.background_by_reference={str(by_reference).lower()}"]
    run("train", *flags, *reference, "--background-models", own)

    def stored_models():
        return Model(settings, Location.parse(tmp_path / "model")).classifier.models

    [words], [suffixes] = (stored_models()[family][len(L1S) :] for family in (TOKENS, SUFFIXES))
    assert (words.name, suffixes.name) == ("own.bin", "pooled.arpa")
    assert (words == Location.parse(own)) == by_reference
    if by_reference:
        own.write_bytes(ARPA)
        with pytest.raises(ModelError, match="other background models"):
            stored_models()


@pytest.mark.parametrize("name", ["tokens.arpa", "tokens.bin"])
def test_a_stored_model_with_the_file_answers_as_evaluate_does(run, essays, tmp_path, name):
    table = pd.read_csv(essays, dtype=str).assign(split=lambda own: np.where(own.index % 4, "train", "test"))
    flags = ["--essays", saved(table, tmp_path), "--system", "cross-entropy"]
    for job in ("train", "evaluate"):
        run(job, *flags, "--background-models", OWN / name, "--out", tmp_path / job)
    evaluated = pd.read_csv(tmp_path / "evaluate/predictions.csv")[[f"p_{l1}" for l1 in L1S]]
    stored = NliClassifier.load(tmp_path / "train").predict_proba(table.query("split == 'test'")["text"])
    assert stored == pytest.approx(evaluated.to_numpy(), abs=1e-3) and stored.max() > 0.6


def test_a_file_that_changes_is_read_again_whatever_its_size_and_time(models_of, tmp_path):
    def content(word):
        (tmp_path / "own.arpa").write_bytes(ARPA.replace(b"owl", word))
        os.utime(tmp_path / "own.arpa", (0, 0))
        return models_of(tmp_path / "own.arpa")[TOKENS].read_bytes()

    assert b"yak" in content(b"yak") and b"emu" in content(b"emu")
