"""Systems side by side, for people: the output of `compare`, and a paper's table as `experiment` ran it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from nli_spark.report import plots
from nli_spark.report.rendering import Bold, Cell, PValue, Share, Table, cells, render, save_tables, share_of
from nli_spark.storage.location import Location

PAGE_FILE = "comparison.html"
_TEST_HEADINGS = ("Difference", "p", "p (Holm)")
_SIGNIFICANCE_LEVEL = 0.05
_METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
# The mark and the footnote of each departure from a paper.
_DEPARTURES = {
    "no-background": ("ᵃ", "The pooled training essays are the background, and not Wikipedia."),
    "no-metadata": ("ᵇ", "The essays lack the prompt or the proficiency that the paper uses."),
    "own-settings": ("ᶜ", "Your settings change the paper's method."),
    "presence": ("ᵈ", "A word counts by its presence. The organisers appear to use normalised counts."),
    "sentence-ends": ("ᵉ", "N-grams never cross a sentence's end. The paper names no such limit."),
    "few-passes": ("ᶠ", "The sentence classifier stops after stacked.sentence_passes."),
    "few-tags": ("ᵍ", "The background's tag model learns from background.tagged_tokens only."),
}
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


def experiment_markdown(title: str, results: Sequence[pd.DataFrame], notices: Sequence[str]) -> str:
    """`results` has the rows of table.csv for each way of holding essays out."""
    paragraphs = [f"# {title}"]
    for own in results:
        headings, rows = _grid(own, bold="**")
        lines = [f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *rows)]
        paragraphs += [_caption(own), "\n".join(lines)]
    return "\n\n".join([*paragraphs, *_legend(pd.concat(results)), *notices]) + "\n"


def experiment_latex(title: str, results: Sequence[pd.DataFrame]) -> str:
    tables = (Table("", f"{title}. {_caption(own)}", *_grid(own), " ".join(_legend(own))) for own in results)
    return "\n".join(table.as_latex() for table in tables)


def _method(comparison: Comparison) -> str:
    return (
        f"Per cent, on {comparison['essays']:,} essays. The 95% intervals are paired, from resampling "
        f"{comparison['resampled']}. The two-tailed p-values are from {comparison['permutations']:,} "
        "permutations, which swap two systems' answers by the same units."
    )


def _systems(comparison: Comparison) -> Table:
    rows = [cells(each, "name", "system", "accuracy", "macro_f1") for each in comparison["evaluations"]]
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
        rows = []
        for l1, test in pair["per_l1"].items():
            f1s = [share_of(per_l1[name][l1], "f1") for name in (first, second)]
            rows.append([l1, per_l1[first][l1]["essays"], *f1s, *_test_cells(test)])
        headings = ["L1", "Essays", first, second, *_TEST_HEADINGS]
        name = f"per_l1_{place[first]}_{place[second]}"
        title = f"F1 of each L1: {first} against {second}"
        tables.append(Table(name, title, headings, rows, "Holm's p-value allows for the number of L1s."))
    return tables


def _test_cells(test: dict[str, Any]) -> list[Cell]:
    return [share_of(test, "difference", signed=True), PValue(test["p_value"]), PValue(test["p_value_holm"])]


def _caption(results: pd.DataFrame) -> str:
    return f"{_METRIC_NAMES[results['metric'].iloc[0]]} with {results['protocol'].iloc[0]}."


def _legend(results: pd.DataFrame) -> list[str]:
    """Paragraphs: how to read a cell, and then each departure from the paper."""
    legend = "Per cent, with the 95% interval in parentheses. The best cell is bold."
    if results["p_against_best"].notna().any():
        legend += (
            f" A † marks a cell below the best at p < {_SIGNIFICANCE_LEVEL}, by the corrected resampled"
            " t-test of Nadeau and Bengio, with no correction for the number of cells."
        )
    if lacking := set(" ".join(results["lacking"]).split()):
        names = ", ".join(sorted(lacking)).replace("_", " ")
        legend += f" A ‡ marks a cell that is not the paper's system, as the essays lack: {names}."
    if results["published"].notna().any():
        legend += " The paper's figure is in square brackets."
    used = " ".join(results["departures"][results["value"].notna()]).split()
    return [legend, *(" ".join(footnote) for name, footnote in _DEPARTURES.items() if name in used)]


def _grid(results: pd.DataFrame, bold: str = "") -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. `bold` is put around the best cell's figure."""
    by_row = results.groupby("row", sort=False)
    rows = [[row, *(_cell_text(cell, bold) for cell in own.itertuples())] for row, own in by_row]
    return ["", *results["column"].unique()], rows


def _cell_text(cell: Any, bold: str) -> str:
    """For a row of table.csv."""
    if pd.isna(cell.value):
        return "needs tags"
    share = Share(cell.value, (cell.low, cell.high))
    marks = "†" if cell.p_against_best < _SIGNIFICANCE_LEVEL else ""
    marks += "‡" if cell.lacking else ""
    marks += "".join(_DEPARTURES[name][0] for name in cell.departures.split())
    rest = f"{marks} ({share.range})" + ("" if pd.isna(cell.published) else f" [{100 * cell.published:g}]")
    return Bold(f"{bold}{share.figure}{bold}{rest}") if cell.best else share.figure + rest
