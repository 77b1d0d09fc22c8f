import numpy as np
import pandas as pd
import pytest

from nli_spark.errors import SettingsError
from nli_spark.evaluation.experiments import departures, experiments_named
from nli_spark.report.comparison import experiment_markdown
from nli_spark.settings import Settings
from tests.invented import invented_essays, saved

EXPERIMENTS = [*experiments_named("kriz", Settings()), *experiments_named("cimino", Settings())]
TABLES = {table.name: table for table in EXPERIMENTS}
WHOLE_BACKGROUND = {"background.path": "wiki", "background.tagged_tokens": "all"}


@pytest.mark.parametrize("table", EXPERIMENTS, ids=TABLES)
def test_the_cells_of_a_table_are_different_valid_settings(table):
    settings = {cell.settings.model_dump_json() for cell in table.cells}
    assert len(settings) == len({(cell.row, cell.column) for cell in table.cells}) == len(table.cells)


def test_the_users_settings_win_over_the_papers_and_a_cells_over_both():
    mine = Settings().changed({"annotate.tagger": "none", "cross_entropy.smoothing": "ristad", "seed": 3})
    settings = experiments_named("kriz-smoothing", mine)[0].cells[-1].settings
    assert (settings.system, settings.annotate.tagger, settings.seed) == ("cross-entropy", "none", 3)
    assert settings.cross_entropy.smoothing == "kneser-ney"
    assert settings.cross_entropy.families == ("tokens:8",)


def test_tables_by_name():
    assert [table.name for table in experiments_named("cimino", Settings())] == [
        name for name in TABLES if "cimino" in name
    ]
    with pytest.raises(SettingsError, match="kriz-casing"):
        experiments_named("table-9", Settings())


def test_a_table_marks_the_best_the_worse_the_departures_and_the_published_figure():
    cells = pd.DataFrame(
        {
            "row": ["T", "C T", "P"],
            "value": [1, 0.5, np.nan],
            "low": [1, 0.4, np.nan],
            "high": [1, 0.6, np.nan],
        }
    ).assign(column="accuracy", protocol="folds", lacking="", departures=["", "no-background", ""])
    cells = cells.assign(best=[True, False, False], p_against_best=[np.nan, 0.01, np.nan])
    markdown = experiment_markdown(
        "Table 4", [cells.assign(published=[0.7799, None, None], metric="accuracy")], []
    )
    assert "| T | **100.0** (100.0 to 100.0) [77.99] |" in markdown
    assert "| C T | 50.0†ᵃ (40.0 to 60.0) |" in markdown
    assert "| P | needs tags |" in markdown
    assert "ᵃ The pooled training essays are the background" in markdown


@pytest.mark.parametrize(
    ("table", "row", "settings", "prompt", "expected"),
    [
        ("kriz-svm", "linear", {}, "P1", ["no-background"]),
        ("kriz-svm", "linear", {"cross_entropy.background_models": "models"}, "P1", []),
        ("kriz-svm", "linear", WHOLE_BACKGROUND, None, ["no-metadata"]),
        ("kriz-svm", "linear", WHOLE_BACKGROUND | {"annotate.mask_names": True}, "P1", ["own-settings"]),
        ("kriz-svm", "linear", WHOLE_BACKGROUND | {"background.sample": 0.1}, "P1", ["own-settings"]),
        ("kriz-svm", "linear", WHOLE_BACKGROUND | {"background.tagged_tokens": 9}, "P1", ["few-tags"]),
        ("kriz-casing", "tokens", {"background.path": "wiki", "background.tagged_tokens": 9}, "P1", []),
        ("cimino-configurations", "Word unigrams", {}, "P1", ["presence"]),
        ("cimino-configurations", "Not-stacked 1", {}, "P1", ["sentence-ends"]),
        ("cimino-configurations", "Stacked 2", {}, "P1", ["sentence-ends", "few-passes"]),
        ("cimino-configurations", "Stacked 2", {"stacked.sentence_passes": 1000}, "P1", ["sentence-ends"]),
        (
            "cimino-configurations",
            "Word unigrams",
            {"stacked.document_cost": 9},
            "P1",
            ["own-settings", "presence"],
        ),
    ],
)
def test_each_departure_from_a_paper_is_named(table, row, settings, prompt, expected):
    [experiment] = experiments_named(table, Settings().changed(settings))
    cell = next(cell for cell in experiment.cells if cell.row == row)
    essays = pd.DataFrame({"prompt": [prompt], "proficiency": "low"})
    assert departures(experiment, cell, essays) == expected


@pytest.mark.parametrize(("name", "cells"), [("kriz-svm", 6), ("cimino-sentences", 2)])
def test_a_table_runs_and_a_second_run_resumes(run, tmp_path, caplog, name, cells):
    essays = saved(invented_essays(8).assign(fold=[0, 1] * 12), tmp_path)
    flags = [name, "--essays", essays, "--tagger", "none", "--out", tmp_path / "out"]
    run("experiment", *flags)
    table = pd.read_csv(tmp_path / "out" / name / "table.csv")
    assert len(table) == cells and table["value"].max() > 0.8 and table["published"].isna().all()
    assert (table["low"] <= table["value"]).all() and table["p_against_best"].count() == cells - 1
    caplog.set_level("INFO")
    caplog.clear()
    run("experiment", *flags)
    assert [line.endswith("reused") for line in caplog.messages if "Cross-valid" in line] == [True] * cells


def test_a_toefl11_release_uses_its_test_set_and_shows_only_the_papers_own_systems(run, tmp_path):
    essays = invented_essays(8)
    parts = {"Training": "index-training.csv", "Test": "index_test_public_with_L1s.csv"}
    for (part, index), own in zip(parts.items(), (essays[essays.index % 4 > 0], essays[::4]), strict=True):
        (texts := tmp_path / f"corpus/NLI_2013_{part}_Data/tokenized").mkdir(parents=True)
        for essay in own.itertuples():
            (texts / f"{essay.id}.txt").write_text(essay.text.replace(".", " .\n"))
        (texts.parent / index).write_text("".join(f"{e.id}.txt,P1,{e.l1},low\n" for e in own.itertuples()))
    run(
        "experiment",
        "cimino-sentences",
        "--essays",
        tmp_path / "corpus",
        "--tagger",
        "none",
        "--out",
        tmp_path,
    )
    unigrams, everything = pd.read_csv(tmp_path / "cimino-sentences/table.csv").to_dict("records")
    assert "test" in unigrams["protocol"] and unigrams["published"] == pytest.approx(0.3519)
    assert np.isnan(everything["published"]) and everything["lacking"] == "coarse_tags lemmas syntax"
    assert "‡ᶠ (" in (tmp_path / "cimino-sentences/table.md").read_text()
