"""build_background, build_l1_models and score_essays, and the jobs that take their outputs."""

import shutil

import numpy as np
import pandas as pd
import pytest

from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.annotate.stages import annotated_background, annotated_essays
from nli_spark.errors import InputError, ModelError, SettingsError
from nli_spark.features.cross_entropy import STATISTICS
from nli_spark.features.streams import Family
from nli_spark.lm.loading import load_model
from nli_spark.model.model import Model
from nli_spark.storage.location import Location
from tests.invented import L1S, invented_essays, invented_text, saved
from tests.systems.cross_entropy.rebuilt import ODD_ENDINGS, awkward_essays, entropy, rebuilt_model

FAMILIES = [Family("characters", 6, True), Family("tokens", 3, True), Family("suffixes4", 3, True)]
RANDOM = np.random.default_rng(3)
ESSAYS = awkward_essays()
TO_SCORE = pd.DataFrame(
    [
        ("member", "author 5", ESSAYS["text"][10]),
        ("anonymous copy", None, ESSAYS["text"][20]),
        ("known author", "author 2", invented_text(RANDOM, 0)),
        ("new", "stranger", invented_text(RANDOM, 1) + "".join(ODD_ENDINGS) + " zorblax"),
        ("empty", None, ""),
    ],
    columns=["id", "author", "text"],
)
LEFT_OUT = {"member": {10, 11}, "anonymous copy": {20, 21}, "known author": {4, 5}, "new": set()}


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    (folder / "general.txt").write_text("\n".join(invented_text(RANDOM, None) for _ in range(20)))
    saved(TO_SCORE, folder, "to-score.csv")
    run("build_background", "--background", folder / "general.txt", "--out", folder / "background")
    run("build_l1_models", "--essays", saved(ESSAYS, folder), "--out", folder / "l1")
    return folder


@pytest.fixture(scope="module")
def tokens(settings, cache, runner, folder):
    """The sentences of the training essays, of those to score, and of the background."""
    settings = settings.changed({"background.path": str(folder / "general.txt")})
    annotator = prepare_annotator(settings, cache, runner, frozenset({"tokens"}))

    def of_essays(name, labelled):
        own = settings.changed({"essays.path": str(folder / name)})
        return annotated_essays(own, cache, runner, annotator, labelled=labelled)

    stages = of_essays("essays.csv", True), of_essays("to-score.csv", False)
    members, scored, general = (
        {row["id"]: row["tokens"] for batch in stage.batches() for row in batch.to_pylist()}
        for stage in (*stages, annotated_background(settings, cache, runner, annotator))
    )
    return [members[essay] for essay in ESSAYS["id"][:24]], scored, list(general.values())


@pytest.mark.parametrize(("background", "on_spark"), [(True, False), (False, False), (True, True)])
def test_the_features_are_those_of_models_rebuilt_without_the_essays_author(
    run, folder, tokens, tmp_path, background, on_spark
):
    flags = ["--l1-models", folder / "l1", *(["--background-models", folder / "background"] * background)]
    flags += ["--set", "spark.min_seconds=0"] * on_spark
    run("score_essays", "--essays", folder / "to-score.csv", *flags, "--out", tmp_path)
    table = pd.read_parquet(tmp_path / "features").set_index("id")
    members, scored, general = tokens

    columns = [f"{family.stem}_{l1}" for family in FAMILIES for l1 in L1S]
    assert list(table.columns[-len(columns) - 9 :]) == [*columns, *STATISTICS]
    assert table["left_out"].to_dict() == {essay: bool(LEFT_OUT.get(essay)) for essay in TO_SCORE["id"]}
    assert table.loc["empty", columns].isna().all() and table.loc["empty", "tokens"] == 0
    for essay, left_out in LEFT_OUT.items():
        by_l1 = [[members[row] for row in set(range(8 * l1, 8 * l1 + 8)) - left_out] for l1 in range(3)]
        sources = [*by_l1, general if background else [text for texts in by_l1 for text in texts]]
        for family in FAMILIES:
            *own, base = (entropy(scored[essay], rebuilt_model(texts, family), family) for texts in sources)
            found = table.loc[essay, [f"{family.stem}_{l1}" for l1 in L1S]]
            assert found.tolist() == pytest.approx([each - base for each in own], abs=1e-4)


def test_each_arpa_file_is_the_model_of_its_l1(folder, tokens):
    members, scored, _ = tokens
    family = FAMILIES[1]
    for l1, name in enumerate(["00-Alpha.arpa", "01-Beta.arpa", "02-Gamma.arpa"]):
        stored = load_model((folder / "l1/tokens_3" / name).read_bytes(), name)
        wanted = entropy(scored["new"], rebuilt_model(members[8 * l1 : 8 * l1 + 8], family), family)
        assert entropy(scored["new"], stored, family) == pytest.approx(wanted, abs=1e-4)


def test_a_second_background_reuses_the_models_and_pruning_drops_rare_ngrams(run, folder, tmp_path, caplog):
    caplog.set_level("INFO")
    flags = ["--background", folder / "general.txt", "--set", "cross_entropy.families=tokens:3"]
    run("build_background", *flags, "--out", tmp_path / "again")
    assert "Building the background models: reused" in caplog.text
    run("build_background", *flags, "--set", "cross_entropy.background_prune=1", "--out", tmp_path / "pruned")
    whole, pruned = (
        [int(line.split("=")[1]) for line in (out / "tokens_3.arpa").read_text().splitlines() if "=" in line]
        for out in (tmp_path / "again", tmp_path / "pruned")
    )
    assert pruned[0] == whole[0] and 0 < pruned[1] < whole[1] / 2


def test_background_models_give_what_their_text_gives(run, folder, tmp_path, caplog):
    caplog.set_level("INFO")
    train = ["train", "--essays", folder / "essays.csv", "--system", "cross-entropy"]
    run(*train, "--background", folder / "general.txt", "--out", tmp_path / "text")
    assert caplog.text.count("The background has 20 articles") == 1
    run(*train, "--background-models", folder / "background", "--out", tmp_path / "models")
    from_text, from_models = (np.load(tmp_path / name / "classifier/svm.npz") for name in ("text", "models"))
    assert from_models["weights"] == pytest.approx(from_text["weights"])
    assert (tmp_path / "models/classifier/tokens_3/tokens_3.arpa").exists()


def test_a_background_kept_by_reference_must_be_there_and_be_the_same(run, settings, folder, tmp_path):
    background = shutil.copytree(folder / "background", tmp_path / "background")
    train = ["train", "--essays", folder / "essays.csv", "--system", "cross-entropy"]
    by_reference = ["--set", "cross_entropy.background_by_reference=true", "--out", tmp_path / "model"]
    with pytest.raises(SettingsError, match="nothing to refer to"):
        run(*train, *by_reference)
    run(*train, *by_reference, "--background-models", background)
    assert len(list((tmp_path / "model").rglob("*.arpa"))) == len(FAMILIES) * len(L1S)

    def background_files(now_in=None):
        own = settings.changed({"cross_entropy.background_models": now_in and str(now_in)})
        models = Model(own, Location.parse(tmp_path / "model")).classifier.models
        return [files[len(L1S) :] for files in models.values()]

    def files_in(place):
        return [[Location.parse(place / f"{family.stem}.arpa")] for family in FAMILIES]

    assert background_files() == files_in(background)
    moved = background.rename(tmp_path / "moved")
    with pytest.raises(ModelError, match=r"missing.*cross_entropy.background_models=DIR"):
        background_files()
    assert background_files(moved) == files_in(moved)
    flags = ["--background", folder / "general.txt", "--set", "cross_entropy.families=tokens:3"]
    run("build_background", *flags, "--out", background)
    with pytest.raises(ModelError, match="other background models"):
        background_files()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "cross_entropy.families=tokens:2"], "no background model for tokens:2"),
        (["--set", "cross_entropy.lowercase=false"], r"tokens:3 \(cased\)"),
        (["--mask-names"], "annotate.mask_names=False"),
    ],
)
def test_background_models_that_do_not_fit_the_run_are_refused(run, folder, tmp_path, flags, cause):
    given = ["--essays", folder / "essays.csv", "--background-models", folder / "background"]
    with pytest.raises(ModelError, match=cause):
        run("train", *given, "--system", "cross-entropy", *flags, "--out", tmp_path)


def test_swapped_folders_are_refused(run, folder, tmp_path):
    flags = ["--l1-models", folder / "background", "--background-models", folder / "l1"]
    with pytest.raises(ModelError, match="L1 models"):
        run("score_essays", "--essays", folder / "to-score.csv", *flags, "--out", tmp_path)


def test_without_l1_models_the_essays_are_scored_against_each_other(run, folder, tmp_path):
    flags = ["--set", "cross_entropy.families=tokens:3", "--out", tmp_path]
    run("score_essays", "--essays", folder / "essays.csv", *flags)
    table = pd.read_parquet(tmp_path / "features").set_index("id").drop("empty")
    assert table["left_out"].tolist() == [True] * 24
    assert not (tmp_path / "l1-models").exists()
    assert "l1-models" not in (tmp_path / "_manifest.json").read_text()


def test_an_l1_with_too_few_essays_is_named(run, tmp_path):
    essays = saved(invented_essays(3)[:-1], tmp_path)
    with pytest.raises(InputError, match=r"too few essays for Gamma \(2\)"):
        run("build_l1_models", "--essays", essays, "--out", tmp_path / "l1")


def test_a_masked_essay_is_known_by_its_text(run, tmp_path):
    essays = invented_essays(4)[["id", "l1", "text"]]
    essays["text"] += " We met Anna."
    flags = ["--mask-names", "--set", "cross_entropy.families=tokens:2", "--out", tmp_path / "out"]
    run("score_essays", "--essays", saved(essays, tmp_path), *flags)
    assert pd.read_parquet(tmp_path / "out/features")["left_out"].all()
