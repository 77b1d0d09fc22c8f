"""A table as files for a paper: CSV and LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from nli_spark.report.tables import Cell, Share, Table, cell_text, printable
from nli_spark.storage.exports import write_csv
from nli_spark.storage.location import Location

TABLES_FOLDER = "tables"
_SUPERSCRIPTS = dict(zip("ᵃᵇᶜᵈᵉᶠ", "abcdef", strict=True))
_LONGEST_UNWRAPPED = 30
_MOST_NAMED_COLUMNS = 6
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {mark: rf"\textsuperscript{{{letter}}}" for mark, letter in _SUPERSCRIPTS.items()}
    # After the end of a row, LaTeX would take [ and * for its options. The others make ligatures or accents.
    | {character: f"{{{character}}}" for character in "[*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\symbol{34}",
        "–": "--",
        "−": "$-$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
    }
)


class Bold(str):
    """Text that LaTeX sets in bold."""


def save_tables(tables: Iterable[Table], out: Location) -> None:
    for table in tables:
        write_csv([as_frame(table)], out / f"{TABLES_FOLDER}/{table.name}.csv")
        (out / f"{TABLES_FOLDER}/{table.name}.tex").write_text(as_latex(table))


def as_frame(table: Table) -> pd.DataFrame:
    """Numbers as numbers, with an interval's ends in two more columns."""
    columns: dict[str, list[Any]] = {}
    for at, heading in enumerate(table.headings):
        # A heading may be a user's label, and so the same as one of ours.
        while heading in columns:
            heading += "_"
        cells = [row[at] for row in table.rows]
        columns[heading] = [cell.value if isinstance(cell, Share) else cell for cell in cells]
        intervals = [cell.interval if isinstance(cell, Share) else None for cell in cells]
        if any(intervals):
            for end, name in enumerate(("low", "high")):
                columns[f"{heading} {name}"] = [interval[end] if interval else None for interval in intervals]
    return pd.DataFrame(columns)


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package. Its title and note are comments, for the caption."""
    lines = [table.headings, *table.rows]
    if table.is_matrix and len(table.rows) > _MOST_NAMED_COLUMNS:
        # So many names do not fit across a page, so the rows and columns are numbered.
        numbered = [[f"{number}. {name}", *cells] for number, (name, *cells) in enumerate(table.rows, 1)]
        lines = [[table.headings[0], *range(1, len(numbered) + 1)], *numbered]
    headings, *rows = (" & ".join(map(_latex_cell, line)) + r" \\" for line in lines)
    alignment = "".join(map(_latex_column, zip(*lines, strict=True), table.is_numeric))
    comments = [f"% {_escaped(text)}" for text in (table.title, table.note) if text]
    body = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", headings, r"\hline", *rows, r"\hline"]
    return "\n".join([*comments, *body, r"\end{tabular}", ""])


def _latex_column(cells: Sequence[Cell], is_numeric: bool) -> str:
    if is_numeric:
        return "r"
    return "p{4.5cm}" if max(len(cell_text(cell)) for cell in cells) > _LONGEST_UNWRAPPED else "l"


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell, Share) and cell.interval:
        low, high = (_escaped(cell.shown(end)) for end in cell.interval)
        return rf"{_escaped(cell.shown(cell.value))} {{\scriptsize [{low}, {high}]}}"
    text = _escaped(cell_text(cell))
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _escaped(text: str) -> str:
    # Two hyphens would become a dash.
    return "{}".join(piece.translate(_LATEX) for piece in re.split("(?<=-)(?=-)", printable(text)))
