"""Systems side by side, for people: the output of `compare`, and a paper's table as `experiment` ran it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from nli_spark.evaluation.experiments import DEPARTURES, Experiment
from nli_spark.report import plots
from nli_spark.report.rendering import Bold, Cell, PValue, Share, Table, render, save_tables, share_of
from nli_spark.storage.location import Location

PAGE_FILE = "comparison.html"
_TEST_HEADINGS = ("Difference", "p", "p (Holm)")
_SIGNIFICANCE_LEVEL = 0.05
_METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
Comparison = dict[str, Any]  # the content of comparison.json


def save_comparison(comparison: Comparison, out: Location) -> None:
    overall = [_systems(comparison), *(_differences(comparison, key) for key in ("macro_f1", "accuracy"))]
    by_pair = _pair_tables(comparison)
    save_tables([*overall, *by_pair], out)
    figures = {
        table.name: partial(plots.difference_plot, pair)
        for table, pair in zip(by_pair, comparison["pairs"], strict=True)
    }
    labels = [label for each in comparison["evaluations"] for label in (each["name"], *each["per_l1"])]
    page = render(
        "comparison.html",
        comparison=comparison,
        method=_method(comparison),
        overall=overall,
        by_pair=by_pair,
        figures=plots.save_plots(figures, labels, out),
    )
    (out / PAGE_FILE).write_text(page)


def comparison_text(comparison: Comparison) -> str:
    tables = [_systems(comparison), _differences(comparison, "macro_f1")]
    if len(comparison["pairs"]) == 1:
        tables += _pair_tables(comparison)
    parts = [f"Warning: {warning}" for warning in comparison["warnings"]]
    parts += [f"{table.title}\n{table.as_text()}" for table in tables]
    return "\n\n".join(filter(None, [*parts, _method(comparison), comparison["notice"]]))


def experiment_markdown(table: Experiment, results: Sequence[pd.DataFrame], notices: Sequence[str]) -> str:
    lines = [f"# {table.title}", ""]
    for cells in results:
        headings, rows = _grid(cells, bold="**")
        grid = [headings, ["---"] * len(headings), *rows]
        lines += [_caption(table, cells), "", *(f"| {' | '.join(line)} |" for line in grid), ""]
    return "\n".join(lines) + "\n" + "\n\n".join([*_legend(pd.concat(results)), *notices]) + "\n"


def experiment_latex(table: Experiment, results: Sequence[pd.DataFrame]) -> str:
    """A `tabular` for each way of holding essays out."""
    parts = []
    for cells in results:
        title, legend = f"{table.title}. {_caption(table, cells)}", " ".join(_legend(cells))
        parts.append(Table(table.name, title, *_grid(cells), legend).as_latex())
    return "\n".join(parts)


def _method(comparison: Comparison) -> str:
    return (
        f"Per cent, on {comparison['essays']:,} essays. The 95% intervals are paired, from resampling "
        f"{comparison['resampled']}. The two-tailed p-values are from {comparison['permutations']:,} "
        "permutations, which swap two systems' answers by the same units."
    )


def _systems(comparison: Comparison) -> Table:
    rows = [
        [each["name"], each["system"], share_of(each, "accuracy"), share_of(each, "macro_f1")]
        for each in comparison["evaluations"]
    ]
    headings = ["Evaluation", "System", "Accuracy", "Macro-F1"]
    return Table("results", "Results", headings, rows, comparison["macro_f1_rule"])


def _differences(comparison: Comparison, key: str) -> Table:
    rows = [[pair["first"], pair["second"], *_test_cells(pair[key])] for pair in comparison["pairs"]]
    title = f"Differences in {'macro-F1' if key == 'macro_f1' else key}"
    note = "The first less the second. Holm's p-value allows for the number of pairs."
    return Table(f"differences_{key}", title, ["First", "Second", *_TEST_HEADINGS], rows, note)


def _pair_tables(comparison: Comparison) -> list[Table]:
    """A table for each pair, named by the two evaluations' places among the arguments."""
    per_l1 = {each["name"]: each["per_l1"] for each in comparison["evaluations"]}
    place = {name: number for number, name in enumerate(per_l1, 1)}
    tables = []
    for pair in comparison["pairs"]:
        first, second = pair["first"], pair["second"]
        rows = [
            [
                label,
                per_l1[first][label]["essays"],
                *(share_of(per_l1[name][label], "f1") for name in (first, second)),
                *_test_cells(found),
            ]
            for label, found in pair["per_l1"].items()
        ]
        headings = ["L1", "Essays", first, second, *_TEST_HEADINGS]
        name, title = f"per_l1_{place[first]}_{place[second]}", f"F1 of each L1: {first} against {second}"
        tables.append(Table(name, title, headings, rows, "Holm's p-value allows for the number of L1s."))
    return tables


def _test_cells(found: dict[str, Any]) -> list[Cell]:
    return [
        share_of(found, "difference", signed=True),
        PValue(found["p_value"]),
        PValue(found["p_value_holm"]),
    ]


def _caption(table: Experiment, cells: pd.DataFrame) -> str:
    return f"{_METRIC_NAMES[table.metric]} with {cells['protocol'].iloc[0]}."


def _legend(cells: pd.DataFrame) -> list[str]:
    """Paragraphs: how to read a cell, and then each departure from the paper."""
    legend = "Per cent, with the 95% interval in parentheses. The best cell is bold."
    if cells["p_against_best"].notna().any():
        legend += (
            f" A † marks a cell below the best at p < {_SIGNIFICANCE_LEVEL}, by the corrected resampled"
            " t-test of Nadeau and Bengio, with no correction for the number of cells."
        )
    if lacking := set(" ".join(cells["lacking"]).split()):
        names = ", ".join(sorted(lacking)).replace("_", " ")
        legend += f" A ‡ marks a cell that is not the paper's system, as the essays lack: {names}."
    if cells["published"].notna().any():
        legend += " The paper's figure is in square brackets."
    used = " ".join(cells["departures"][cells["value"].notna()]).split()
    return [legend, *(f"{each.mark} {each.explanation}" for name, each in DEPARTURES.items() if name in used)]


def _grid(cells: pd.DataFrame, bold: str = "") -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. `bold` is put around the best cell's figure."""
    texts = {(cell["row"], cell["column"]): _cell_text(cell, bold) for cell in cells.to_dict("records")}
    columns = list(cells["column"].unique())
    rows = [[row, *(texts.get((row, column), "") for column in columns)] for row in cells["row"].unique()]
    return ["", *columns], rows


def _cell_text(cell: dict[str, Any], bold: str) -> str:
    if pd.isna(cell["value"]):
        return "needs tags"
    share = Share(cell["value"], (cell["low"], cell["high"]))
    value = f"{bold}{share.shown(share.value)}{bold}" if cell["best"] else share.shown(share.value)
    marks = "†" if cell["p_against_best"] < _SIGNIFICANCE_LEVEL else ""
    marks += "‡" if cell["lacking"] else ""
    marks += "".join(DEPARTURES[name].mark for name in cell["departures"].split())
    published = "" if pd.isna(cell["published"]) else f" [{100 * cell['published']:g}]"
    text = f"{value}{marks} ({share.range}){published}"
    return Bold(text) if cell["best"] else text
