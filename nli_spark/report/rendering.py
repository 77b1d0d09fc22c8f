"""A table that is defined once and rendered as text, CSV and LaTeX, and the HTML pages that show it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd

from nli_spark import __version__
from nli_spark.report.answers import printable
from nli_spark.storage.exports import write_csv
from nli_spark.storage.location import Location

_LONGEST_UNWRAPPED = 30
_MOST_NAMED_COLUMNS = 6
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {mark: rf"\textsuperscript{{{letter}}}" for mark, letter in zip("ᵃᵇᶜᵈᵉᶠᵍ", "abcdefg", strict=True)}
    # After the end of a row, LaTeX would take [ and * for its options. ` makes ligatures.
    | {character: f"{{{character}}}" for character in "[*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\symbol{34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"–": "--", "−": "$-$", "†": r"$\dagger$", "‡": r"$\ddagger$"}
)


@dataclass(frozen=True)
class Share:
    """Shown in per cent, and saved in a CSV as it is."""

    value: float
    interval: Sequence[float] | None = None
    signed: bool = False

    def shown(self, share: float) -> str:
        sign = "+" if self.signed else ""
        return f"{100 * share:{sign}z.1f}".replace("-", "−")

    @property
    def figure(self) -> str:
        return self.shown(self.value)

    @property
    def range(self) -> str:
        return " to ".join(map(self.shown, self.interval or ()))

    def __str__(self) -> str:
        return self.figure + (f" ({self.range})" if self.interval else "")


class PValue(float):
    def __str__(self) -> str:
        return "<0.001" if self < 0.001 else f"{self:.3f}"


class Bold(str):
    """Text that LaTeX sets in bold."""


Cell = str | int | float | Share | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # each begins with its name
    note: str = ""
    is_matrix: bool = False  # whether its columns are named as its rows are

    @property
    def is_numeric(self) -> list[bool]:
        """For each column, whether it is set flush right."""
        columns = range(len(self.headings))
        return [at > 0 and not any(isinstance(row[at], str) for row in self.rows) for at in columns]

    def as_text(self) -> str:
        """Aligned columns, for standard output."""
        lines = [[printable(cell_text(cell)) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [
            f"{'>' if right else '<'}{width}" for right, width in zip(self.is_numeric, widths, strict=True)
        ]
        return "\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines)

    def as_frame(self) -> pd.DataFrame:
        """Numbers as numbers, with an interval's ends in two more columns."""
        columns: dict[str, list[Any]] = {}
        for at, heading in enumerate(self.headings):
            # A heading may be a user's label, and so the same as one of ours.
            while heading in columns:
                heading += "_"
            column = [row[at] for row in self.rows]
            columns[heading] = [cell.value if isinstance(cell, Share) else cell for cell in column]
            intervals = [cell.interval if isinstance(cell, Share) else None for cell in column]
            if any(intervals):
                for end, name in enumerate(("low", "high")):
                    columns[f"{heading} {name}"] = [each[end] if each else None for each in intervals]
        return pd.DataFrame(columns)

    def as_latex(self) -> str:
        """A `tabular` that needs no package. Its title and note are comments, for the caption."""
        lines = [self.headings, *self.rows]
        if self.is_matrix and len(self.rows) > _MOST_NAMED_COLUMNS:
            # So many names do not fit across a page, so the rows and columns are numbered.
            numbered = [[f"{number}. {name}", *rest] for number, (name, *rest) in enumerate(self.rows, 1)]
            lines = [[self.headings[0], *range(1, len(numbered) + 1)], *numbered]
        headings, *rows = (" & ".join(map(_latex_cell, line)) + r" \\" for line in lines)
        alignment = "".join(map(_latex_column, zip(*lines, strict=True), self.is_numeric))
        comments = [f"% {_escaped(text)}" for text in (self.title, self.note) if text]
        body = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", headings, r"\hline", *rows, r"\hline"]
        return "\n".join([*comments, *body, r"\end{tabular}", ""])


def save_tables(tables: Iterable[Table], out: Location) -> None:
    for table in tables:
        write_csv([table.as_frame()], out / f"tables/{table.name}.csv")
        (out / f"tables/{table.name}.tex").write_text(table.as_latex())


def render(template_name: str, **values: Any) -> str:
    """A self-contained HTML page. Every value is escaped."""
    return _TEMPLATES.get_template(template_name).render(version=__version__, **values)


def share_of(figures: Mapping[str, Any], key: str, *, signed: bool = False) -> Share:
    """A figure of a JSON object, with its interval if it has one."""
    return Share(figures[key], figures.get(f"{key}_interval"), signed)


def cells(figures: Mapping[str, Any], *keys: str) -> list[Cell]:
    """These entries of a JSON object, in which every float is a share."""
    return [share_of(figures, key) if isinstance(figures[key], float) else figures[key] for key in keys]


def left_out_text(left_out: Mapping[str, int]) -> str:
    """A sentence that counts the essays left out by reason, or nothing if there are none."""
    total = sum(left_out.values())
    reasons = "; ".join(f"{count:,} because {reason}" for reason, count in left_out.items())
    return f"{total:,} {'essay was' if total == 1 else 'essays were'} left out: {reasons}." if total else ""


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "–"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _latex_column(column: Sequence[Cell], is_numeric: bool) -> str:
    if is_numeric:
        return "r"
    return "p{4.5cm}" if max(len(cell_text(cell)) for cell in column) > _LONGEST_UNWRAPPED else "l"


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell, Share) and cell.interval:
        low, high = (_escaped(cell.shown(end)) for end in cell.interval)
        return rf"{_escaped(cell.figure)} {{\scriptsize [{low}, {high}]}}"
    text = _escaped(cell_text(cell))
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _escaped(text: str) -> str:
    # Two hyphens would become a dash.
    return "{}".join(piece.translate(_LATEX) for piece in re.split("(?<=-)(?=-)", printable(text)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nli_spark.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(percent=Share, cell_text=cell_text)
