"""From a table's header and rows, in any format, to essays. `essays.where` chooses among them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import COLUMNS, METADATA, Essay, Labels, UnreadableError
from nli_spark.corpus.text_files import BAD_BYTES, WRONG_ENCODING, is_misread
from nli_spark.settings.corpus import ColumnMap
from nli_spark.settings.section import as_list

# A title and notes may stand above the header.
HEADER_SEARCH_ROWS = 50
FILTERED = "they do not match essays.where"
_LONGEST_NAME = 1000
_LONGEST_NAME_SHOWN = 30
_MOST_NAMES_SHOWN = 40
# What Qualtrics and SurveyMonkey write below the names, in the row that has the questions' wording.
_SURVEY_CELLS = frozenset({"Start Date", "Response ID", "Open-Ended Response"})


@dataclass(frozen=True)
class Wanted:
    """The columns to read of a table, each by our name for it."""

    main: str  # the one that marks the header, and that every table needs: the text, or a sheet's id
    names: Mapping[str, tuple[str, ...]]  # of a column's names, the first that the table has is read
    needed: frozenset[str] = frozenset()

    def adding(self, column: str, names: tuple[str, ...], *, is_needed: bool = True) -> Self:
        needed = self.needed | {column} if is_needed else self.needed
        return replace(self, names={**self.names, column: names}, needed=needed)

    def with_only_main_needed(self) -> Self:
        return replace(self, needed=frozenset())

    def likeness(self, cells: Iterable[str]) -> tuple[bool, int]:
        """Whether a row names the main column, and how many wanted ones. Larger is more like a header."""
        keys = set(map(name_key, cells))
        found = [column for column, names in self.names.items() if not keys.isdisjoint(map(name_key, names))]
        return self.main in found, len(found)

    def header_row(self, rows: Sequence[Sequence[str]]) -> int:
        """The likeliest of the first rows. With nothing to go by, the first of the widest."""
        ranks = [(self.likeness(row), sum(map(bool, row))) for row in rows]
        best_likeness, best_width = best = max(ranks)
        if best_likeness == (True, 1):
            # Below a header that lacks the text's column, a cell may happen to read "text".
            return next(at for at, ((_, found), width) in enumerate(ranks) if found and width >= best_width)
        return ranks.index(best)


def wanted_columns(mapped: ColumnMap, main: str = "text") -> Wanted:
    """A name that is mapped loses its usual meaning: with author = "id", the table has no id."""
    given = {str(column): tuple(as_list(names)) for column, names in mapped.items()}
    taken = {name_key(name) for names in given.values() for name in names}
    wanted = Wanted(main, {main: (main,)})
    for column in (main, "id", *METADATA):
        if "".join(given.get(column, ())).strip():
            wanted = wanted.adding(column, given[column])
        elif column not in given and column not in taken:
            wanted = wanted.adding(column, (column,), is_needed=False)
    return wanted


@dataclass(slots=True)
class Row:
    number: int
    cells: Sequence[str] = ()
    problem: str | None = None
    weight: int = 1


class Header:
    """Where a table with these column names has each of the wanted columns."""

    def __init__(self, names: Sequence[str], wanted: Wanted) -> None:
        self.names = list(names)
        self.positions: dict[str, int] = {}
        keys = [name_key(name) for name in names]
        for column, its_names in wanted.names.items():
            name = next((name for name in its_names if name_key(name) in keys), None)
            if name is not None:
                if keys.count(name_key(name)) > 1:
                    raise UnreadableError(f"it has two columns named {name!r}. Rename one of them")
                self.positions[column] = keys.index(name_key(name))
            elif column == wanted.main or column in wanted.needed:
                raise UnreadableError(_missing_column(column, names, wanted))
        self._others = self.positions.keys() - COLUMNS

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows below, but for empty ones, the header again in joined tables, and a survey tool's own."""
        rows = (row for row in rows if row.problem or not self._is_no_row(row.cells))
        first = list(islice(rows, 2))
        return chain(first[_survey_header_rows(first) :], rows)

    def essay(self, row: Row) -> Essay:
        cells = row.cells
        values: Labels = {key: cells[at] if at < len(cells) else "" for key, at in self.positions.items()}
        if problem := row.problem or (WRONG_ENCODING if BAD_BYTES in "".join(values.values()) else None):
            # Its cells may be pieces of a text. But a sheet's row keeps its id, so that its text is refused.
            row_id = None if "text" in values else values["id"]
            return Essay(id=row_id, row=row.number, problem=problem, weight=row.weight)
        others = {key: values.pop(key) for key in self._others}
        return Essay(**values, other_cells=others, row=row.number)

    def _is_no_row(self, cells: Sequence[str]) -> bool:
        return not any(map(str.strip, cells)) or [cells[0].lstrip("\ufeff"), *cells[1:]] == self.names


class RowFilter:
    """The conditions of `essays.where`."""

    def __init__(self, conditions: Sequence[str]) -> None:
        # Each by a key that cannot clash with our columns' names.
        self.names: dict[str, str] = {}
        self._allowed: dict[str, set[str | None]] = defaultdict(set)
        self._barred: dict[str, set[str | None]] = defaultdict(set)
        for condition in conditions:
            left, _, value = condition.partition("=")
            name = left.removesuffix("!").strip()
            key = f"where {name_key(name)}"
            self.names[key] = name
            (self._barred if left.endswith("!") else self._allowed)[key].add(label_key(value))

    def added_to(self, wanted: Wanted, known: Container[str] = ()) -> Wanted:
        """With the columns that are tested. A table may lack those that are `known` from its path."""
        for key, name in self.names.items():
            # Our name for a column will do as well as the table's own.
            names = tuple(dict.fromkeys((*wanted.names.get(name, ()), name)))
            wanted = wanted.adding(key, names, is_needed=name_key(name) not in known)
        return wanted

    def passes(self, essay: Essay) -> bool:
        values = {f"where {name}": getattr(essay, name) for name in COLUMNS} | (essay.other_cells or {})
        for key, name in self.names.items():
            if essay.other_cells is None and key not in values:
                raise UnreadableError(f"it has no column {name!r} for --where. Give a sheet with --metadata")
        found = {key: label_key(values.get(key)) for key in self.names}
        is_allowed = all(found[key] in allowed for key, allowed in self._allowed.items())
        return is_allowed and not any(found[key] in barred for key, barred in self._barred.items())


def name_key(name: str) -> str:
    """What all ways to write a column's name share."""
    if len(name) > _LONGEST_NAME:
        return ""
    return re.sub(r"[\s_\ufeff\u200b-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def _survey_header_rows(first_rows: Sequence[Row]) -> int:
    """How many of the first two rows below a header are more of a survey tool's header."""
    for count, row in enumerate(first_rows, 1):
        if any(cell.startswith('{"ImportId":') for cell in row.cells):  # Qualtrics' last
            return count
    return 1 if first_rows and _SURVEY_CELLS.intersection(first_rows[0].cells) else 0


def _missing_column(key: str, names: Sequence[str], wanted: Wanted) -> str:
    if any(map(is_misread, names)):
        return WRONG_ENCODING
    missing = f"it has no column {' or '.join(map(repr, wanted.names[key]))}"
    short = [name.strip() for name in names if 0 < len(name.strip()) <= _LONGEST_NAME_SHOWN]
    # A table without a header has an essay here, which must stay out of messages.
    if short and (wanted.likeness(names)[1] or all(len(name.split()) < 2 for name in names)):
        missing += f" among {', '.join(map(repr, short[:_MOST_NAMES_SHOWN]))}"
    if key not in COLUMNS:
        return f"{missing}. Check that name"
    without_header = " or give its --format" if key == "text" else ""
    return f"{missing}. Name the column with --set essays.columns.{key}=NAME, or add a header{without_header}"
