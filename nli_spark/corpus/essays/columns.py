"""From a table's header to our columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.runtime.settings.corpus import Column

# A title and notes may stand above the header.
HEADER_SEARCH_ROWS = 50
_LONGEST_NAME_SHOWN = 30

ColumnMap = Mapping[Column, str]
# For each of our columns, the name that the table has for it, and whether the table must have it.
Wanted = Mapping[str, tuple[str, bool]]


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    positions: Mapping[str, int]  # of our columns

    def values(self, cells: Sequence[str]) -> dict[str, Any]:
        return {column: cells[at] if at < len(cells) else "" for column, at in self.positions.items()}

    def essay(self, cells: Sequence[str], row: int) -> Essay:
        return Essay(**self.values(cells), row=row)

    def holds_no_essay(self, cells: Sequence[str]) -> bool:
        """An empty row, or the header again where tables were joined."""
        return not any(map(str.strip, cells)) or [cell.lstrip("\ufeff") for cell in cells] == self.names


def wanted_columns(mapped: ColumnMap) -> Wanted:
    """A name that is mapped loses its usual meaning: with author = "id", the table has no id."""
    taken = {_key(name) for name in mapped.values()}
    usual = {column: (column, column == "text") for column in get_args(Column) if column not in taken}
    wanted = {"text": ("text", True)} | usual | {column: (name, True) for column, name in mapped.items()}
    return {column: entry for column, entry in wanted.items() if entry[0].strip()}


def likeness(cells: Iterable[str], wanted: Wanted) -> tuple[bool, int]:
    """How much a row looks like the header. Larger is likelier."""
    names = {_key(cell) for cell in cells if len(cell) < 1000}
    found = {column for column, (name, _) in wanted.items() if _key(name) in names}
    return "text" in found, len(found)


def header_row(rows: Sequence[Sequence[str]], wanted: Wanted) -> int:
    """The likeliest of the first rows. With nothing to go by, the first of the widest."""
    ranks = [(likeness(row, wanted), sum(map(bool, row))) for row in rows]
    best_likeness, best_width = best = max(ranks)
    if best_likeness == (True, 1):
        # Below a header that lacks the text's column, a cell may happen to read "text".
        return next(at for at, ((_, found), width) in enumerate(ranks) if found and width >= best_width)
    return ranks.index(best)


def read_header(names: Sequence[str], wanted: Wanted) -> Header:
    keys = [_key(name) for name in names]
    positions = {}
    for column, (name, is_needed) in wanted.items():
        if keys.count(_key(name)) > 1:
            raise UnreadableError(f"it has two columns named {name!r}. Rename one of them")
        if _key(name) in keys:
            positions[column] = keys.index(_key(name))
        elif is_needed:
            raise UnreadableError(
                f"it has no column {name!r}{_listed(names, wanted)}. "
                f"Add a header, or name the column: --set essays.columns.{column}=NAME"
            )
    return Header(list(names), positions)


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def _listed(names: Sequence[str], wanted: Wanted) -> str:
    """A table without a header has an essay here, which must stay out of messages."""
    if not likeness(names, wanted)[1] and any(len(name.split()) > 1 for name in names):
        return ""
    short = [name.strip() for name in names if 0 < len(name.strip()) <= _LONGEST_NAME_SHOWN]
    return f" among {', '.join(map(repr, short[:40]))}" if short else ""
