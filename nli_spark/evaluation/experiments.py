"""Running a paper's table on the user's corpus. Each cell is a stage, so an interrupted table resumes."""

import tomllib
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.errors import SettingsError
from nli_spark.evaluation.cross_validation import cross_validate, cross_validate_sentences
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, outside
from nli_spark.model.metrics import corrected_t_test, figures, figures_of_folds, interval
from nli_spark.progress import log
from nli_spark.settings import Settings, read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import system_class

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
# With any of these departures, the paper's figure does not stand beside the cell.
_NOT_COMPARABLE = {"no-background", "no-metadata", "own-settings"}


class Cell(NamedTuple):
    row: str
    column: str
    settings: Settings  # the paper's configuration, under whatever the user has set, under the cell's changes
    of_paper: Settings  # the same without the user's
    is_about_tags: bool  # whether it is pointless without them
    published: dict[str, float]  # per cent or NaN, by benchmark: the way that the paper held essays out


class Experiment:
    """One of a paper's tables, from its entry in paper_tables.toml."""

    def __init__(self, name: str, entry: dict[str, Any], settings: Settings) -> None:
        authors, config, self.metric = _PAPERS[name.partition("-")[0]]
        self.name = name
        self.title = f"{authors}, {entry['title']}"
        self.benchmarks = list(entry["published"])
        self.cells = []
        paper = Settings().changed(read_config(config))
        own = paper.changed(settings.model_dump(exclude_unset=True, exclude={"system"}))
        for row in entry["published"][self.benchmarks[0]]:
            for at, column in enumerate(entry["columns"]):
                changes = _changes(name, row, column)
                families = changes.get("cross_entropy", {}).get("families", ())
                tags = any(family.startswith("tags") for family in families)
                published = {benchmark: rows[row][at] for benchmark, rows in entry["published"].items()}
                cell = Cell(row, column, own.changed(changes), paper.changed(changes), tags, published)
                self.cells.append(cell)


def experiments_named(name: str, settings: Settings) -> list[Experiment]:
    """One table of paper_tables.toml, or all of a paper's."""
    tables = tomllib.loads((files(__package__) / "paper_tables.toml").read_text("utf-8"))
    names = [own for own in tables if name in (own, own.partition("-")[0])]
    if not names:
        raise SettingsError(f"There is no table {name!r}. Give kriz, cimino, or one of: {', '.join(tables)}.")
    return [Experiment(own, tables[own], settings) for own in names]


def _changes(table: str, row: str, column: str) -> dict[str, Any]:
    """The settings in which a cell differs from its paper's configuration."""
    if table.startswith("cimino"):
        own = read_config(_CONFIG_OF_ROW[row])["stacked"]
        if table == "cimino-sentences":
            return {"stacked": own | {"architecture": "stacked"}} if row == "Word unigrams" else {}
        return {"stacked": own | {"architecture": column} if table == "cimino-ablations" else own}
    alone = {"statistics": False, "prompt_and_proficiency": False}
    match table:
        case "kriz-smoothing":
            own = {**alone, "families": [f"tokens:{column.removeprefix('order ')}"], "smoothing": row}
        case "kriz-families":
            own = {**alone, "families": [f"{row}:{column.removeprefix('order ')}"]}
        case "kriz-casing":
            own = {**alone, "families": [f"{row}:3"], "lowercase": column == "lower case"}
        case "kriz-combinations":
            parts = row.split()
            families = [family for letter, family in _FAMILY_OF_LETTER.items() if letter in parts]
            own = {"families": families, "statistics": "ST" in parts, "prompt_and_proficiency": "PR" in parts}
        case _:
            own = {"kernel": row, "multiclass": column}
    return {"cross_entropy": own}


def corpus_for(cache: StageCache, runner: Runner, tables: list[Experiment]) -> Corpus:
    """The essays, annotated once for all cells of one paper's tables."""
    every = [cell.settings for table in tables for cell in table.cells]
    layers = frozenset(layer for own in every for layer in system_class(own.system).layers(own))
    return load_corpus(every[0], cache, runner, layers)


def protocols(settings: Settings, corpus: Corpus, layout: str, benchmarks: list[str]) -> dict[str, Protocol]:
    """Those of the benchmarks that a release of TOEFL11 can run. Any other corpus runs as in `evaluate`."""

    def given(scheme: str) -> Protocol:
        return choose_protocol(corpus, Settings().changed({"evaluate.scheme": scheme}))

    year = _YEAR_OF_LAYOUT.get(layout) if settings.evaluate.scheme == "auto" else None
    split = corpus.essays["split"]
    official = {}
    for benchmark in benchmarks if year else []:
        of_year, held_out = benchmark.split()
        # The 2017 training set is the training and development sets of 2013.
        parts = ["train", "dev"] if of_year == year == "2013" else ["train"]
        if benchmark == "2013 folds" and corpus.essays["fold"].notna().any():
            official[benchmark] = given("given-folds")
        elif held_out == "folds" and split.isin(parts).any():
            description = f"ten new folds of {' and '.join(parts)}, as this release lacks the paper's folds"
            folds = new_folds(corpus, _PUBLISHED_FOLDS, settings.seed, np.flatnonzero(split.isin(parts)))
            official[benchmark] = Protocol(description, folds.splits, outside(split, parts))
        elif of_year == year and (split == held_out).any():
            official[benchmark] = given(held_out)
    return official or {"none": choose_protocol(corpus, settings)}


def run_experiment(
    cache: StageCache, runner: Runner, corpus: Corpus, table: Experiment, benchmark: str, protocol: Protocol
) -> pd.DataFrame:
    """A row of table.csv for each cell. One that is not the paper's system has no published figure."""
    validate = cross_validate_sentences if table.name == "cimino-sentences" else cross_validate
    rows, by_fold = [], {}
    for number, cell in enumerate(table.cells):
        log.info(f"{table.name}, cell {number + 1} of {len(table.cells)}: {cell.row}, {cell.column}")
        system = system_class(cell.settings.system)
        lacking = system.layers(cell.settings) - system.usable_layers(cell.settings, corpus)
        row: dict[str, Any] = {"protocol": protocol.description, "metric": table.metric}
        row |= {"row": cell.row, "column": cell.column, **dict.fromkeys([*_FIGURES, "published"], np.nan)}
        if not (cell.is_about_tags and "tags" in lacking):
            answers = validate(cell.settings, cache, runner, corpus, protocol)
            found = figures(answers)
            main = getattr(found, table.metric)
            row |= {"accuracy": found.accuracy[0], "macro_f1": found.macro_f1[0], "value": main[0]}
            row |= {"precision": found.precision.iloc[0].mean(), "recall": found.recall.iloc[0].mean()}
            row["low"], row["high"] = interval(main)
            by_fold[number] = getattr(figures_of_folds(answers), table.metric)
        differs = departures(table, cell, corpus.essays)
        if not lacking and _NOT_COMPARABLE.isdisjoint(differs):
            row["published"] = cell.published.get(benchmark, np.nan) / 100
        rows.append(row | {"lacking": " ".join(sorted(lacking)), "departures": " ".join(differs)})
    cells = pd.DataFrame(rows)
    best = cells["value"].idxmax()
    of_best = by_fold.pop(best)
    ratio = float(np.mean([len(split.test) / max(len(split.train), 1) for split in protocol.splits]))
    tests = {number: corrected_t_test(of_best - values, ratio) for number, values in by_fold.items()}
    return cells.assign(best=cells.index == best, p_against_best=pd.Series(tests, dtype=float))


def departures(table: Experiment, cell: Cell, essays: pd.DataFrame) -> list[str]:
    """How a cell's system differs from its paper's, other than by a missing layer."""
    own, system = cell.settings, system_class(cell.settings.system)
    is_stacked = own.system == "stacked"
    found = {
        "no-background": not (is_stacked or own.background.path or own.cross_entropy.background_models),
        "no-metadata": any(essays[name].isna().all() for name in system.categories(own)),
        "own-settings": _method(own) != _method(cell.of_paper),
    }
    if is_stacked:
        is_unigram = own.stacked.features == ("words",) and own.stacked.token_order == 1
        of_sentences = own.stacked.architecture != "not-stacked"
        of_documents = own.stacked.architecture in ("stacked", "not-stacked")
        found["presence"] = is_unigram and not of_sentences
        found["sentence-ends"] = of_documents and not is_unigram and table.name != "cimino-sentences"
        found["few-passes"] = of_sentences and own.stacked.sentence_passes < _LIBLINEAR_PASSES
    elif own.background.path:
        found["few-tags"] = "tags" in system.layers(own) and own.background.tagged_tokens != "all"
    return [name for name, applies in found.items() if applies]


def _method(settings: Settings) -> list[object]:
    """The settings that make a system what it is."""
    annotate = settings.annotate
    shared = [annotate.mask_names, annotate.mask, settings.new_prompts, settings.evaluate.adapt]
    if settings.system == "stacked":
        return [*shared, settings.stacked.model_dump(exclude=_NOT_OF_THE_METHOD)]
    background = settings.background.model_dump(exclude={"path", "tagged_tokens"})
    return [*shared, settings.cross_entropy.model_dump(exclude=_NOT_OF_THE_METHOD), background]
