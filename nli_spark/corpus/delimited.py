"""CSV and TSV as people save them. After a row that cannot be parsed, reading goes on at the next."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from nli_spark.corpus import text_files
from nli_spark.corpus.columns import (
    HEADER_SEARCH_ROWS,
    Wanted,
    header_row,
    likeness,
    read_header,
    survey_header_rows,
)
from nli_spark.corpus.headerless import plain_format
from nli_spark.corpus.schema import EMPTY_FILE, Row, UnreadableError
from nli_spark.corpus.text_files import LONG_LINE, long_line_problem, read_lines

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 1_000_000
# In a table of one column, commas and semicolons belong to the text.
_NO_DELIMITER = "\uffff"
_OPEN_QUOTE = (
    "it has a quote that does not close at the end of its cell. "
    'Check that the file is whole, and write quotes in texts as ""'
)
_BACKSLASHES = (
    "it has a backslash before a quote. If the file escapes its quotes so, as Spark does, "
    "give --set essays.backslash_escapes=true"
)

csv.field_size_limit(max(csv.field_size_limit(), text_files.MAX_LINE_CHARACTERS))


class _ParsedRow(NamedTuple):
    cells: list[str]
    lines: int  # how many it spans
    problem: str | None = None
    weight: int = 1


class DelimitedFile:
    """The header tells the delimiter. With `backslashes`, a quote in a quoted cell is \\" and not ""."""

    def __init__(self, path: Path, encoding: str, wanted: Wanted, *, backslashes: bool = False) -> None:
        self._path, self._encoding, self._backslashes = path, encoding, backslashes
        head = _head(path, encoding)
        candidates = [_likeliest_header(head, delimiter, wanted) for delimiter in _DELIMITERS]
        # The last two count the rows, and the lines, down to the end of the header.
        names, delimiter, self._header_row, self._header_line = max(
            candidates, key=lambda found: (likeness(found[0], wanted), len(found[0]))
        )
        if "text" in wanted and not likeness(names, wanted)[1]:
            if LONG_LINE in head[:HEADER_SEARCH_ROWS]:
                raise UnreadableError(long_line_problem())
            if plain := plain_format(head[:HEADER_SEARCH_ROWS]):
                raise UnreadableError(f"it has no header that names a text column. Give --format {plain}")
        self._header = read_header(names, wanted)
        self._delimiter = delimiter if len(names) > 1 else _NO_DELIMITER
        # Trailing delimiters make nameless columns, which would hide a text that spills over.
        self._width = max(at for at, name in enumerate(names, 1) if name.strip())

    def rows(self) -> Iterator[Row]:
        parsed = self._parsed(quoted=not self._quotes_are_text())
        rows = ((at, row) for at, row in parsed if row.problem or not self._header.is_no_row(row.cells))
        first = list(islice(rows, 2))
        del first[: survey_header_rows([row.cells for _, row in first])]
        for number, row in chain(first, rows):
            if row.problem:
                yield Row(number, problem=row.problem, weight=row.weight)
            else:
                yield self._checked(row.cells, number)

    def _parsed(self, *, quoted: bool) -> Iterator[tuple[int, _ParsedRow]]:
        """Each row below the header, with its number."""
        below = islice(read_lines(self._path, self._encoding), self._header_line, None)
        lines = _Lines(below, backslashes=self._backslashes)
        rows = _parse(lines, self._delimiter, len(self._header.names), quoted)
        return enumerate(rows, self._header_row + 1)

    def _checked(self, cells: list[str], number: int) -> Row:
        row, text_at = self._header.row(cells, number), next(iter(self._header.positions.values()))
        ends_with_text = text_at == self._width - 1
        spills = any(map(str.strip, cells[self._width if ends_with_text else len(self._header.names) :]))
        # A row that stops at its text, short of the other columns, was cut by a line break.
        if spills or len(cells) <= text_at + (not ends_with_text):
            row.problem = (
                f"the header has {self._width} cells and this row has {len(cells)}. "
                "Put each text that holds a delimiter or a line break in quotes, and remove notes and totals"
            )
        return row

    def _quotes_are_text(self) -> bool:
        """Whether this is a TSV file that a script wrote by joining cells with tabs, with no quoting.

        It is if each line is a row, and it cannot be parsed as a spreadsheet would have quoted it. A file
        that is valid in both ways, with different rows, is refused.
        """
        if self._delimiter != "\t" or self._backslashes or self._needs_quoting():
            return False
        joining_rows = []
        for number, row in self._parsed(quoted=True):
            if row.problem:
                return True
            if row.lines > 1:
                joining_rows.append(number)
        if joining_rows:
            raise UnreadableError(
                f"row {joining_rows[0]} opens a quote that a later line closes, so those lines may be one "
                "essay or several. Save the table from a spreadsheet, or as JSON Lines"
            )
        return False

    def _needs_quoting(self) -> bool:
        """Whether a line that has too few or too many tabs opens a quoted cell, or goes on with one."""
        quote_is_open = False
        for _, row in self._parsed(quoted=False):
            if not row.cells:
                continue
            opens_quote = any(cell.startswith('"') and cell.count('"') % 2 for cell in row.cells)
            if len(row.cells) != len(self._header.names) and (quote_is_open or opens_quote):
                return True
            quote_is_open = opens_quote
        return False


def has_header(text: str, wanted: Wanted) -> bool:
    """Whether one of a text file's first lines is a header of several names, with the text's among them."""
    for number, line in enumerate(text.lstrip().split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]):
        cells = [cell.strip(' "') for cell in re.split(f"[{_DELIMITERS}]", line) if cell.strip()]
        has_text, named = likeness(cells, wanted) if len(cells) > 1 else (False, 0)
        # Prose can have "text" between commas, but seldom beside "id", or in a first line with no space.
        if has_text and (named > 1 or "\t" in line.strip() or (number == 0 and " " not in line)):
            return True
    return False


def _head(path: Path, encoding: str) -> list[str]:
    """The lines in which the header is looked for. None of them is cut."""
    lines, characters = [], 0
    for line in read_lines(path, encoding):
        lines.append(line)
        characters += len(line)
        if characters > _HEAD_CHARACTERS:
            break
    if not any(map(str.strip, lines)):
        raise UnreadableError(EMPTY_FILE)
    return lines


def _likeliest_header(lines: list[str], delimiter: str, wanted: Wanted) -> tuple[list[str], str, int, int]:
    """Its names, the delimiter, and the numbers of its row and of its last line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [(cells, reader.line_num) for cells in islice(reader, HEADER_SEARCH_ROWS)]
    at = header_row([cells for cells, _ in rows], wanted)
    return rows[at][0], delimiter, at + 1, rows[at][1]


class _Lines(Iterator[str]):
    """A file's lines for `csv.reader`. Those of the current row are kept, so that they can be read again."""

    def __init__(self, lines: Iterator[str], *, backslashes: bool) -> None:
        self._lines, self.backslashes = lines, backslashes
        self.again: deque[str] = deque()
        self.start_row()

    def start_row(self) -> None:
        self.of_row: list[str] = []
        self._characters = 0

    def take(self) -> str | None:
        return self.again.popleft() if self.again else next(self._lines, None)

    def __next__(self) -> str:
        if (line := self.take()) is None:
            raise StopIteration
        self.of_row.append(line)
        self._characters += len(line)
        if line == LONG_LINE or self._characters > text_files.MAX_LINE_CHARACTERS:
            raise OverflowError
        return _without_backslashes(line, is_in_quotes=len(self.of_row) > 1) if self.backslashes else line


def _without_backslashes(line: str, *, is_in_quotes: bool) -> str:
    """The line in standard CSV. A backslash escapes only a quote or a backslash, and only within quotes."""

    def standard(cell: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", cell[0])

    opening = '"' if is_in_quotes else ""
    return re.sub(r'(?s)"(?:[^"\\]|\\.)*+"?', standard, opening + line).removeprefix(opening)


def _parse(lines: _Lines, delimiter: str, width: int, quoted: bool) -> Iterator[_ParsedRow]:
    """`width` is the number of cells in the header."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    while True:
        lines.start_row()
        try:
            cells = next(reader, None)
        except OverflowError:
            problem = long_line_problem()
        except csv.Error:
            is_escaped = not lines.backslashes and any('\\"' in line for line in lines.of_row)
            problem = _BACKSLASHES if is_escaped else _OPEN_QUOTE
        else:
            if cells is None:
                return
            yield _ParsedRow(cells, len(lines.of_row))
            continue
        lines.again.extendleft(line for line in reversed(lines.of_row[1:]) if line != LONG_LINE)
        skipped, probable_rows = _skip_to_next_row(lines, delimiter, width)
        if skipped:
            problem += f". The row is taken to span {1 + skipped:,} lines"
        yield _ParsedRow([], 1 + skipped, problem, 1 + probable_rows)


def _skip_to_next_row(lines: _Lines, delimiter: str, width: int) -> tuple[int, int]:
    """Count the lines on the way that are not blank, and those of them that may be damaged rows."""
    row_start, skipped, probable_rows = _row_start(delimiter, width), 0, 0
    while (line := lines.take()) is not None:
        if row_start.fullmatch(line) or line == LONG_LINE:
            lines.again.appendleft(line)
            break
        if line.strip():
            skipped += 1
            probable_rows += line.count(delimiter) - line.count(f"{delimiter} ") >= width - 1
    return skipped, probable_rows


def _row_start(delimiter: str, width: int) -> re.Pattern[str]:
    """A line that is a whole row, or a row as far as a quoted cell that goes on in the next line."""
    between = re.escape(delimiter)
    open_cell = r'"(?:[^"]|"")*+'
    cell = rf'(?:{open_cell}"|[^"{between}]*+)'
    # In a line of prose, a space follows the first comma.
    not_prose = rf'(?="|[^"{between}]*+{between}(?! ))'
    # A quote that a delimiter or the line's end follows closes the damaged cell.
    not_an_end = rf'(?!"(?:{between}|$))'
    whole = rf"(?:{cell}{between}){{{width - 1}}}{cell}\n?"
    begun = rf"(?:{cell}{between}){{0,{width - 1}}}{open_cell}"
    return re.compile(rf"{not_an_end}{not_prose}(?:{whole}|{begun})")
