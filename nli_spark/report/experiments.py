"""An experiment's table as Markdown. It holds no text of a user's."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nli_spark.evaluation.experiments.table import Table
from nli_spark.report.pages import percent, percent_range

SIGNIFICANCE_LEVEL = 0.05
_METRIC_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}


def experiment_markdown(table: Table, results: Sequence[pd.DataFrame], notices: Sequence[str]) -> str:
    lines = [f"# {table.title}", ""]
    for cells in results:
        lines += [f"{_METRIC_NAMES[table.metric]} with {cells['protocol'].iloc[0]}.", "", *_grid(cells), ""]
    legend = "Per cent, with the 95% interval in parentheses. The best cell is bold."
    if any(cells["p_against_best"].notna().any() for cells in results):
        legend += (
            f" A † marks a cell below the best at p < {SIGNIFICANCE_LEVEL}, by the corrected resampled t-test"
            " of Nadeau and Bengio, with no correction for the number of cells."
        )
    if lacking := {layer for cells in results for layer in " ".join(cells["lacking"]).split()}:
        names = ", ".join(sorted(lacking)).replace("_", " ")
        legend += f" A ‡ marks a cell that is not the paper's system, as the essays lack: {names}."
    if any(cells["published"].notna().any() for cells in results):
        legend += " The paper's figure is in square brackets."
    return "\n".join(lines) + "\n" + "\n\n".join([legend, *notices]) + "\n"


def _grid(cells: pd.DataFrame) -> list[str]:
    texts = {(cell["row"], cell["column"]): _cell_text(cell) for cell in cells.to_dict("records")}
    columns = list(cells["column"].unique())
    grid = [["", *columns], ["---"] * (len(columns) + 1)]
    grid += [[row, *(texts.get((row, column), "") for column in columns)] for row in cells["row"].unique()]
    return [f"| {' | '.join(line)} |" for line in grid]


def _cell_text(cell: dict[str, Any]) -> str:
    if pd.isna(cell["value"]):
        return "needs tags"
    value = f"**{percent(cell['value'])}**" if cell["best"] else percent(cell["value"])
    mark = "†" if cell["p_against_best"] < SIGNIFICANCE_LEVEL else ""
    mark += "‡" if cell["lacking"] else ""
    published = "" if pd.isna(cell["published"]) else f" [{100 * cell['published']:g}]"
    return f"{value}{mark} ({percent_range([cell['low'], cell['high']])}){published}"
