"""Running a paper's table on the user's corpus. Each cell is a stage, so an interrupted table resumes."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.errors import SettingsError
from nli_spark.evaluation import metrics
from nli_spark.evaluation.cross_validation import cross_validate, cross_validate_sentences
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, outside_the_splits
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import system_class

# The ways in which the papers held out TOEFL11's essays.
Benchmark = Literal["training folds", "2013 folds", "2013 test", "2017 dev", "2017 test"]

# Each paper's name, its file in conf/, and the figure that it reports.
_PAPERS = {
    "kriz": ("Kríž et al. 2015", "kriz-2015", "accuracy"),
    "cimino": ("Cimino and Dell'Orletta 2017", "cimino-stacked1", "macro_f1"),
}
_FAMILY_OF_LETTER = {"C": "characters:8", "T": "tokens:3", "S4": "suffixes4:3", "P": "tags:3"}
_CONFIG_OF_ROW = {
    "Word unigrams": "unigram",
    "Stacked 1": "cimino-stacked1",
    "Stacked 2": "cimino-stacked2",
    "Not-stacked 1": "cimino-not-stacked1",
    "Not-stacked 2": "cimino-not-stacked2",
    "All features": "cimino-stacked1",
    "No lexical": "cimino-no-lexical",
    "No syntax": "cimino-no-syntax",
}
_FIGURES = ("accuracy", "precision", "recall", "macro_f1", "value", "low", "high")
_PUBLISHED_FOLDS = 10
_YEAR_OF_LAYOUT = {"toefl11": "2013", "nli2013": "2013", "nli2017": "2017"}
_LIBLINEAR_PASSES = 1000
# Settings that say where something is kept, or that have a departure of their own.
_NOT_OF_THE_METHOD = {"l1_models", "background_models", "background_by_reference", "sentence_passes"}


class Cell(NamedTuple):
    row: str
    column: str
    changes: Mapping[str, Any]  # to the paper's configuration
    published: Mapping[Benchmark, float]  # per cent, or NaN


class Experiment(NamedTuple):
    """One of a paper's tables."""

    name: str
    title: str
    config: str  # in conf/
    metric: str
    benchmarks: tuple[Benchmark, ...]
    cells: list[Cell]


class Departure(NamedTuple):
    """A way in which a cell's system differs from its paper's, other than by a missing layer."""

    mark: str
    explanation: str


DEPARTURES = {
    "no-background": Departure("ᵃ", "The pooled training essays are the background, and not Wikipedia."),
    "no-metadata": Departure("ᵇ", "The essays lack the prompt or the proficiency that the paper uses."),
    "own-settings": Departure("ᶜ", "Your settings change the paper's method."),
    "presence": Departure(
        "ᵈ", "A word counts by its presence. The organisers appear to use normalised counts."
    ),
    "sentence-ends": Departure("ᵉ", "N-grams never cross a sentence's end. The paper names no such limit."),
    "few-passes": Departure("ᶠ", "The sentence classifier stops after stacked.sentence_passes."),
    "few-tags": Departure("ᵍ", "The background's tag model learns from background.tagged_tokens only."),
}
# With any of these, the paper's figure does not stand beside the cell.
_NOT_COMPARABLE = {"no-background", "no-metadata", "own-settings"}


def experiments_named(name: str) -> list[Experiment]:
    """One table of paper_tables.toml, or all of a paper's."""
    tables = tomllib.loads((files(__package__) / "paper_tables.toml").read_text("utf-8"))
    found = []
    for own_name, table in tables.items():
        paper, published, columns = own_name.partition("-")[0], table["published"], table["columns"]
        if name not in (own_name, paper):
            continue
        cells = []
        for row, (at, column) in product(next(iter(published.values())), enumerate(columns)):
            figures = {benchmark: rows[row][at] for benchmark, rows in published.items()}
            cells.append(Cell(row, column, _changes(own_name, row, column), figures))
        authors, config, metric = _PAPERS[paper]
        found.append(
            Experiment(own_name, f"{authors}, {table['title']}", config, metric, tuple(published), cells)
        )
    if not found:
        raise SettingsError(f"There is no table {name!r}. Give kriz, cimino, or one of: {', '.join(tables)}.")
    return found


def _changes(table: str, row: str, column: str) -> dict[str, Any]:
    """The settings in which a cell differs from its paper's configuration."""
    if table.startswith("cimino"):
        own = read_config(_CONFIG_OF_ROW[row])["stacked"]
        if table == "cimino-sentences":
            return {"stacked": own | {"architecture": "stacked"}} if row == "Word unigrams" else {}
        return {"stacked": own | {"architecture": column} if table == "cimino-ablations" else own}
    alone, order = {"statistics": False, "prompt_and_proficiency": False}, column.removeprefix("order ")
    match table:
        case "kriz-smoothing":
            own = {**alone, "families": [f"tokens:{order}"], "smoothing": row}
        case "kriz-families":
            own = {**alone, "families": [f"{row}:{order}"]}
        case "kriz-casing":
            own = {**alone, "families": [f"{row}:3"], "lowercase": column == "lower case"}
        case "kriz-combinations":
            parts = row.split()
            families = [family for letter, family in _FAMILY_OF_LETTER.items() if letter in parts]
            own = {"families": families, "statistics": "ST" in parts, "prompt_and_proficiency": "PR" in parts}
        case _:
            own = {"kernel": row, "multiclass": column}
    return {"cross_entropy": own}


def cell_settings(settings: Settings, experiment: Experiment, cell: Cell) -> Settings:
    """The paper's configuration, under whatever the user has set, under the cell's own changes."""
    given = settings.model_dump(exclude_unset=True, exclude={"system"})
    return Settings().changed(read_config(experiment.config)).changed(given).changed(cell.changes)


def corpus_for(settings: Settings, cache: StageCache, runner: Runner, tables: Sequence[Experiment]) -> Corpus:
    """The essays, annotated once for all cells of one paper's tables."""
    every = [cell_settings(settings, table, cell) for table in tables for cell in table.cells]
    layers = frozenset(layer for own in every for layer in system_class(own.system).layers(own))
    return load_corpus(every[0], cache, runner, layers)


def protocols(
    settings: Settings, corpus: Corpus, layout: str, benchmarks: Sequence[Benchmark]
) -> dict[Benchmark | None, Protocol]:
    """Those of the benchmarks that a release of TOEFL11 can run. Any other corpus runs as in `evaluate`."""
    own, official = settings.evaluate, dict[Benchmark | None, Protocol]()
    if layout in _YEAR_OF_LAYOUT and own.scheme == "auto":
        for benchmark in benchmarks:
            if protocol := _official(benchmark, corpus, _YEAR_OF_LAYOUT[layout], settings.seed):
                official[benchmark] = protocol
    if official:
        return official
    return {
        None: choose_protocol(corpus, own.scheme, own.folds, settings.seed, new_prompts=settings.new_prompts)
    }


def run_experiment(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    table: Experiment,
    benchmark: Benchmark | None,
    protocol: Protocol,
) -> pd.DataFrame:
    """A row for each cell. One that is not the paper's system has no published figure."""
    rows, by_fold = [], {}
    for position, cell in enumerate(table.cells):
        log.info(f"{table.name}, cell {position + 1} of {len(table.cells)}: {cell.row}, {cell.column}")
        row: dict[str, Any] = {"protocol": protocol.description, "metric": table.metric}
        row |= {"row": cell.row, "column": cell.column, **dict.fromkeys([*_FIGURES, "published"], np.nan)}
        own = cell_settings(settings, table, cell)
        system = system_class(own.system)
        lacking = system.layers(own) - system.usable_layers(own, corpus)
        families = cell.changes.get("cross_entropy", {}).get("families", ())
        if not ("tags" in lacking and any(family.startswith("tags") for family in families)):
            if table.name == "cimino-sentences":
                predictions, folds = cross_validate_sentences(own, cache, runner, corpus, protocol)
            else:
                predictions = cross_validate(own, cache, runner, corpus, protocol, calibrated=False)
                folds = protocol.folds
            row |= _figures(predictions, table.metric, len(corpus.labels))
            totals = [
                metrics.tallies(predictions.only(folds == fold), len(corpus.labels)).sum(axis=0)
                for fold in np.unique(folds)
            ]
            by_fold[position] = metrics.measures(np.array(totals))[table.metric]
        differs = departures(settings, table, cell, corpus.essays)
        if benchmark and not lacking and _NOT_COMPARABLE.isdisjoint(differs):
            row["published"] = cell.published[benchmark] / 100
        rows.append(row | {"lacking": " ".join(sorted(lacking)), "departures": " ".join(differs)})
    cells = pd.DataFrame(rows)
    best = int(cells["value"].idxmax())
    of_best = by_fold.pop(best)
    ratio = float(np.mean([len(split.test) / max(len(split.train), 1) for split in protocol.splits]))
    tests = {
        position: metrics.corrected_t_test(of_best - values, ratio) for position, values in by_fold.items()
    }
    return cells.assign(best=cells.index == best, p_against_best=pd.Series(tests, dtype=float))


def departures(settings: Settings, table: Experiment, cell: Cell, essays: pd.DataFrame) -> list[str]:
    """The names of the DEPARTURES that a cell has with the user's settings and essays."""
    own, paper = cell_settings(settings, table, cell), cell_settings(Settings(), table, cell)
    stacked, is_stacked = own.stacked, own.system == "stacked"
    of_documents = stacked.architecture in ("stacked", "not-stacked") and table.name != "cimino-sentences"
    of_sentences = is_stacked and stacked.architecture != "not-stacked"
    is_unigram = is_stacked and stacked.features == ("words",) and stacked.token_order == 1
    system = system_class(own.system)
    builds_tag_model = not is_stacked and own.background.path and "tags" in system.layers(own)
    found = {
        "no-background": not (is_stacked or own.background.path or own.cross_entropy.background_models),
        "no-metadata": any(essays[name].isna().all() for name in system.categories(own)),
        "own-settings": _method(own) != _method(paper),
        "presence": is_unigram and stacked.architecture == "not-stacked",
        "sentence-ends": is_stacked and of_documents and not is_unigram,
        "few-passes": of_sentences and stacked.sentence_passes < _LIBLINEAR_PASSES,
        "few-tags": builds_tag_model and own.background.tagged_tokens != "all",
    }
    return [name for name in DEPARTURES if found[name]]


def _method(settings: Settings) -> list[object]:
    """The settings that make a system what it is."""
    annotate = settings.annotate
    shared = [annotate.mask_names, annotate.mask, settings.new_prompts, settings.evaluate.adapt]
    if settings.system == "stacked":
        return [*shared, settings.stacked.model_dump(exclude=_NOT_OF_THE_METHOD)]
    background = settings.background.model_dump(exclude={"path", "tagged_tokens"})
    return [*shared, settings.cross_entropy.model_dump(exclude=_NOT_OF_THE_METHOD), background]


def _official(benchmark: Benchmark, corpus: Corpus, year: str, seed: int) -> Protocol | None:
    split = corpus.essays["split"]
    if benchmark == "2013 folds" and corpus.essays["fold"].notna().any():
        return choose_protocol(corpus, "given-folds", _PUBLISHED_FOLDS, seed)
    if benchmark in ("training folds", "2013 folds"):
        # The 2017 training set is the training and development sets of 2013.
        parts = ["train", "dev"] if (benchmark, year) == ("2013 folds", "2013") else ["train"]
        rows = np.flatnonzero(split.isin(parts))
        if not len(rows):
            return None
        description = f"ten new folds of {' and '.join(parts)}, as this release lacks the paper's folds"
        splits = new_folds(corpus, rows, _PUBLISHED_FOLDS, seed).splits
        return Protocol(description, splits, outside_the_splits(split, parts))
    benchmark_year, held_out = benchmark.split()
    if benchmark_year != year or not (split == held_out).any():
        return None
    return choose_protocol(corpus, "test" if held_out == "test" else "dev", _PUBLISHED_FOLDS, seed)


def _figures(predictions: metrics.Predictions, metric: str, label_count: int) -> dict[str, float]:
    figures = metrics.figures(predictions, label_count)
    main: metrics.Estimate = getattr(figures, metric)
    precision = float(np.nanmean([each.value for each in figures.precision]))
    recall = float(np.nanmean([each.value for each in figures.recall]))
    values = (figures.accuracy.value, precision, recall, figures.macro_f1.value, main.value, *main.interval)
    return dict(zip(_FIGURES, values, strict=True))
