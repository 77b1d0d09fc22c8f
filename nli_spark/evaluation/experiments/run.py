"""Running a table's cells. Each is a stage, so an interrupted table resumes where it stopped."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.evaluation import metrics
from nli_spark.evaluation.cross_validation import cross_validate, cross_validate_sentences
from nli_spark.evaluation.experiments.departures import DEPARTURES, departures
from nli_spark.evaluation.experiments.table import Benchmark, Cell, Table
from nli_spark.evaluation.predictions import Predictions
from nli_spark.evaluation.significance import corrected_t_test
from nli_spark.evaluation.splits import Protocol
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache
from nli_spark.systems.registry import system_class

_FIGURES = ("accuracy", "precision", "recall", "macro_f1", "value", "low", "high")


def table_settings(settings: Settings, table: Table) -> Settings:
    """The paper's configuration, under whatever the user has set."""
    given = settings.model_dump(exclude_unset=True, exclude={"system"})
    return Settings().changed(read_config(table.config)).changed(given)


def cell_settings(settings: Settings, table: Table, cell: Cell) -> Settings:
    return table_settings(settings, table).changed(cell.changes)


def corpus_for(settings: Settings, cache: StageCache, runner: Runner, tables: Sequence[Table]) -> Corpus:
    """The essays, annotated once for all cells of one paper's tables."""
    every = [cell_settings(settings, table, cell) for table in tables for cell in table.cells]
    layers = frozenset(
        layer for settings in every for layer in system_class(settings.system).layers(settings)
    )
    return load_corpus(every[0], cache, runner, layers)


def run_table(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    table: Table,
    benchmark: Benchmark | None,
    protocol: Protocol,
) -> pd.DataFrame:
    """A row for each cell. One that is not the paper's system has no published figure."""
    rows, by_fold = [], {}
    for position, cell in enumerate(table.cells):
        log.info(
            "%s, cell %d of %d: %s, %s", table.name, position + 1, len(table.cells), cell.row, cell.column
        )
        row: dict[str, Any] = {"row": cell.row, "column": cell.column, **dict.fromkeys(_FIGURES, np.nan)}
        own = cell_settings(settings, table, cell)
        system = system_class(own.system)
        lacking = system.layers(own) - system.usable_layers(own, corpus)
        if not (cell.needs_tags and "tags" in lacking):
            if table.scores_sentences:
                predictions = cross_validate_sentences(own, cache, runner, corpus, protocol)
            else:
                predictions = cross_validate(own, cache, runner, corpus, protocol, calibrated=False)
            row |= _figures(table, predictions, len(corpus.labels))
            by_fold[position] = _by_fold(table, predictions, len(corpus.labels))
        differs = departures(own, cell_settings(Settings(), table, cell), corpus)
        if table.scores_sentences and "sentence-ends" in differs:
            differs.remove("sentence-ends")
        is_comparable = not lacking and all(DEPARTURES[name].is_comparable for name in differs)
        row["published"] = (
            cell.published.get(benchmark, np.nan) / 100 if benchmark and is_comparable else np.nan
        )
        rows.append(row | {"lacking": " ".join(sorted(lacking)), "departures": " ".join(differs)})
    cells = pd.DataFrame(rows)
    best = int(cells["value"].idxmax())
    ratio = float(np.mean([len(split.test) / max(len(split.train), 1) for split in protocol.splits]))
    tests = {
        cell: corrected_t_test(by_fold[best] - values, ratio)
        for cell, values in by_fold.items()
        if cell != best
    }
    cells.insert(0, "metric", table.metric)
    cells.insert(0, "protocol", protocol.description)
    return cells.assign(best=cells.index == best, p_against_best=pd.Series(tests, dtype=float))


def _figures(table: Table, predictions: Predictions, label_count: int) -> dict[str, float]:
    figures = metrics.figures(predictions, label_count)
    precision, recall, _ = metrics.precision_recall_f1(figures.confusion)
    main: metrics.Estimate = getattr(figures, table.metric)
    means = (float(np.nanmean(by_label)) for by_label in (precision, recall))
    values = (figures.accuracy.value, *means, figures.macro_f1.value, main.value, *main.interval)
    return dict(zip(_FIGURES, values, strict=True))


def _by_fold(table: Table, predictions: Predictions, label_count: int) -> metrics.Floats:
    in_folds = (predictions.folds == fold for fold in np.unique(predictions.folds))
    confusions = [
        metrics.confusion_matrix(predictions.truth[inside], predictions.predicted[inside], label_count)
        for inside in in_folds
    ]
    measure = metrics.accuracy if table.metric == "accuracy" else metrics.macro_f1
    return measure(np.array(confusions))
