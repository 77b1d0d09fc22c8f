"""From a table's header to the columns that are wanted of it, and from `essays.where` to its rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import Row, UnreadableError
from nli_spark.corpus.text_files import BAD_BYTES, WRONG_ENCODING, is_misread
from nli_spark.settings.corpus import Column, ColumnMap, EssaySettings

# A title and notes may stand above the header.
HEADER_SEARCH_ROWS = 50
FILTERED = "they do not match essays.where"
_LONGEST_NAME = 1000
_LONGEST_NAME_SHOWN = 30
_MOST_NAMES_SHOWN = 40
# What Qualtrics and SurveyMonkey write below the names, in the row that has the questions' wording.
_SURVEY_CELLS = frozenset({"Start Date", "Response ID", "Open-Ended Response"})


class WantedColumn(NamedTuple):
    names: tuple[str, ...]  # the first of these that the table has is read
    is_needed: bool = True


# By the key under which a row gives each value. The first is the main column, which marks the header.
Wanted = Mapping[str, WantedColumn]


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    positions: Mapping[str, int]  # of the wanted columns, in their order

    def row(self, cells: Sequence[str], number: int) -> Row:
        values = {key: cells[at] if at < len(cells) else "" for key, at in self.positions.items()}
        return Row(number, values, WRONG_ENCODING if BAD_BYTES in "".join(values.values()) else None)

    def is_no_row(self, cells: Sequence[str]) -> bool:
        """An empty row, or the header again where tables were joined."""
        return not any(map(str.strip, cells)) or [cell.lstrip("\ufeff") for cell in cells] == self.names


class RowFilter:
    """`essays.where`. A row must be read with `columns`, whose keys cannot clash with an essay's."""

    def __init__(self, settings: EssaySettings) -> None:
        ours = wanted_columns(settings.columns)
        self._allowed: dict[str, set[str | None]] = defaultdict(set)
        self._barred: dict[str, set[str | None]] = defaultdict(set)
        self.columns: dict[str, WantedColumn] = {}
        for condition in settings.where:
            left, _, value = condition.partition("=")
            name = left.removesuffix("!").strip()
            key = self.key(name)
            (self._barred if left.endswith("!") else self._allowed)[key].add(label_key(value))
            # Our name for a column will do as well as the table's own.
            mapped = ours[name].names if name in ours else ()
            self.columns[key] = WantedColumn(tuple(dict.fromkeys((*mapped, name))))

    @staticmethod
    def key(name: str) -> str:
        return f"where {name_key(name)}"

    def passes(self, values: Mapping[str, str | None]) -> bool:
        found = {key: label_key(values.get(key)) for key in self.columns}
        is_allowed = all(found[key] in allowed for key, allowed in self._allowed.items())
        return is_allowed and not any(found[key] in barred for key, barred in self._barred.items())


def survey_header_rows(first_rows: Sequence[Sequence[str]]) -> int:
    """How many of the first two rows below a header are more of a survey tool's header."""
    for number, cells in enumerate(first_rows, 1):
        if any(cell.startswith('{"ImportId":') for cell in cells):  # Qualtrics' last
            return number
    return 1 if first_rows and _SURVEY_CELLS.intersection(first_rows[0]) else 0


def wanted_columns(mapped: ColumnMap, main: Column = "text") -> dict[str, WantedColumn]:
    """A name that is mapped loses its usual meaning: with author = "id", the table has no id."""
    given = {column: (names,) if isinstance(names, str) else names for column, names in mapped.items()}
    taken = {name_key(name) for names in given.values() for name in names}
    wanted: dict[str, WantedColumn] = {main: WantedColumn((main,))}
    for column in get_args(Column):
        if "".join(given.get(column, ())).strip():
            wanted[column] = WantedColumn(given[column])
        elif column != main and column not in given and column not in taken:
            wanted[column] = WantedColumn((column,), is_needed=False)
    return wanted


def only_main_needed(wanted: Wanted) -> dict[str, WantedColumn]:
    main = next(iter(wanted))
    return {key: column._replace(is_needed=key == main) for key, column in wanted.items()}


def likeness(cells: Iterable[str], wanted: Wanted) -> tuple[bool, int]:
    """Whether a row names the main column, and how many of the wanted ones. Larger is more like a header."""
    keys = set(map(name_key, cells))
    found = [not keys.isdisjoint(map(name_key, column.names)) for column in wanted.values()]
    return found[0], sum(found)


def header_row(rows: Sequence[Sequence[str]], wanted: Wanted) -> int:
    """The likeliest of the first rows. With nothing to go by, the first of the widest."""
    ranks = [(likeness(row, wanted), sum(map(bool, row))) for row in rows]
    best_likeness, best_width = best = max(ranks)
    if best_likeness == (True, 1):
        # Below a header that lacks the text's column, a cell may happen to read "text".
        return next(at for at, ((_, found), width) in enumerate(ranks) if found and width >= best_width)
    return ranks.index(best)


def read_header(names: Sequence[str], wanted: Wanted) -> Header:
    keys = [name_key(name) for name in names]
    positions = {}
    for key, column in wanted.items():
        name = next((name for name in column.names if name_key(name) in keys), None)
        if name is not None:
            if keys.count(name_key(name)) > 1:
                raise UnreadableError(f"it has two columns named {name!r}. Rename one of them")
            positions[key] = keys.index(name_key(name))
        elif column.is_needed:
            raise UnreadableError(_missing_column(key, names, wanted))
    return Header(list(names), positions)


def name_key(name: str) -> str:
    """What all ways to write a column's name share."""
    if len(name) > _LONGEST_NAME:
        return ""
    return re.sub(r"[\s_\ufeff\u200b-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def _missing_column(key: str, names: Sequence[str], wanted: Wanted) -> str:
    if any(map(is_misread, names)):
        return WRONG_ENCODING
    missing = f"it has no column {' or '.join(map(repr, wanted[key].names))}{_listed(names, wanted)}"
    if key not in get_args(Column):
        return f"{missing}. Check that name"
    without_header = " or give its --format" if key == "text" else ""
    return f"{missing}. Name the column with --set essays.columns.{key}=NAME, or add a header{without_header}"


def _listed(names: Sequence[str], wanted: Wanted) -> str:
    """A table without a header has an essay here, which must stay out of messages."""
    if not likeness(names, wanted)[1] and any(len(name.split()) > 1 for name in names):
        return ""
    short = [name.strip() for name in names if 0 < len(name.strip()) <= _LONGEST_NAME_SHOWN]
    return f" among {', '.join(map(repr, short[:_MOST_NAMES_SHOWN]))}" if short else ""
