"""CSV and TSV as people save them. After a row that cannot be parsed, reading goes on at the next."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from nli_spark.corpus import text_files
from nli_spark.corpus.columns import HEADER_SEARCH_ROWS, Header, Row, Wanted
from nli_spark.corpus.headerless import DELIMITERS, plain_format
from nli_spark.corpus.schema import EMPTY_FILE, Essay, UnreadableError
from nli_spark.corpus.text_files import LONG_LINE, long_line_problem, read_lines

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


def read_delimited(
    path: Path, encoding: str, wanted: Wanted, *, backslashes: bool = False
) -> Iterator[Essay]:
    """The header tells the delimiter. With `backslashes`, a quote in a quoted cell is \\" and not ""."""
    head = _head(path, encoding)
    candidates = [_likeliest_header(head, delimiter, wanted) for delimiter in DELIMITERS]
    top = max(candidates, key=lambda found: (wanted.likeness(found.names), len(found.names)))
    if wanted.main == "text" and not wanted.likeness(top.names)[1]:
        if LONG_LINE in head[:HEADER_SEARCH_ROWS]:
            raise UnreadableError(long_line_problem())
        if plain := plain_format(head[:HEADER_SEARCH_ROWS]):
            raise UnreadableError(f"it has no header that names a text column. Give --format {plain}")
    header = Header(top.names, wanted)

    def rows(quoting: int) -> Iterator[Row]:
        return _parse(read_lines(path, encoding), top, quoting, backslashes)

    # A script may have written a TSV file by joining cells with tabs, so that its quotes are the writers'.
    is_unquoted = (
        top.delimiter == "\t"
        and not backslashes
        and not _needs_quoting(rows(csv.QUOTE_NONE), len(top.names))
        and _breaks_quoting(rows(csv.QUOTE_MINIMAL))
    )
    # Trailing delimiters make nameless columns, which would hide a text that spills over.
    width = max(at for at, name in enumerate(top.names, 1) if name.strip())
    text_end = header.positions[wanted.main] + 1
    # A row that stops at its text, short of the other columns, was cut by a line break.
    fewest, most = (width, width) if text_end == width else (text_end + 1, len(top.names))
    for row in header.body(rows(csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL)):
        if not row.problem and (len(row.cells) < fewest or any(map(str.strip, row.cells[most:]))):
            row.problem = (
                f"the header has {width} cells and this row has {len(row.cells)}. "
                "Put each text that holds a delimiter or a line break in quotes, and remove notes and totals"
            )
        yield header.essay(row)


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


@dataclass
class _HeaderRow:
    names: list[str]
    delimiter: str
    number: int
    last_line: int


def _likeliest_header(lines: list[str], delimiter: str, wanted: Wanted) -> _HeaderRow:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [(cells, reader.line_num) for cells in islice(reader, HEADER_SEARCH_ROWS)]
    at = wanted.header_row([cells for cells, _ in rows])
    names, last_line = rows[at]
    return _HeaderRow(names, delimiter if len(names) > 1 else _NO_DELIMITER, at + 1, last_line)


def _needs_quoting(lines: Iterator[Row], width: int) -> bool:
    """Whether a line that has too few or too many cells opens a quoted cell, or goes on with one."""
    quote_is_open = False
    for cells in (line.cells for line in lines if line.cells):
        opens_quote = any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)
        if len(cells) != width and (quote_is_open or opens_quote):
            return True
        quote_is_open = opens_quote
    return False


def _breaks_quoting(rows: Iterator[Row]) -> bool:
    """Whether a spreadsheet cannot have quoted a file so. One whose quotes may join its lines is refused."""
    joining_row = None
    for row in rows:
        if row.problem:
            return True
        if not joining_row and "\n" in "".join(row.cells):
            joining_row = row.number
    if joining_row:
        raise UnreadableError(
            f"row {joining_row} opens a quote that a later line closes, so those lines may be one "
            "essay or several. Save the table from a spreadsheet, or as JSON Lines"
        )
    return False


def _parse(file: Iterator[str], top: _HeaderRow, quoting: Any, backslashes: bool) -> Iterator[Row]:
    """The rows below the header. A damaged row may have swallowed others, so its lines are read again."""
    below = islice(file, top.last_line, None)
    numbers = count(top.number + 1)
    again: deque[str] = deque()  # lines to read before those below
    of_row: list[str] = []  # the lines of the row that is being parsed

    def lines() -> Iterator[str]:
        while line := again.popleft() if again else next(below, ""):
            yield line

    def lines_to_parse() -> Iterator[str]:
        characters = 0
        for line in lines():
            characters = characters + len(line) if of_row else len(line)
            of_row.append(line)
            if line == LONG_LINE or characters > text_files.MAX_LINE_CHARACTERS:
                raise OverflowError
            yield _without_backslashes(line, is_in_quotes=len(of_row) > 1) if backslashes else line

    dialect = {"delimiter": top.delimiter, "quoting": quoting, "skipinitialspace": True, "strict": True}
    while True:
        try:
            for cells in csv.reader(lines_to_parse(), **dialect):
                of_row.clear()
                yield Row(next(numbers), cells)
            return
        except OverflowError:
            problem = long_line_problem()
        except csv.Error:
            is_escaped = not backslashes and any('\\"' in line for line in of_row)
            problem = _BACKSLASHES if is_escaped else _OPEN_QUOTE
        again.extendleft(line for line in reversed(of_row[1:]) if line != LONG_LINE)
        of_row.clear()
        next_row, skipped, probable_rows = _next_row(lines(), top.delimiter, len(top.names))
        again.appendleft(next_row)
        if skipped:
            problem += f". The row is taken to span {1 + skipped:,} lines"
        yield Row(next(numbers), problem=problem, weight=1 + probable_rows)


def _without_backslashes(line: str, *, is_in_quotes: bool) -> str:
    """The line in standard CSV. A backslash escapes only a quote or a backslash, and only within quotes."""

    def standard(cell: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", cell[0])

    opening = '"' if is_in_quotes else ""
    return re.sub(r'(?s)"(?:[^"\\]|\\.)*+"?', standard, opening + line).removeprefix(opening)


def _next_row(lines: Iterator[str], delimiter: str, width: int) -> tuple[str, int, int]:
    """Its first line or "", the filled lines before that, and how many of those may be damaged rows."""
    row_start, skipped, probable_rows = _row_start(delimiter, width), 0, 0
    for line in lines:
        if row_start.fullmatch(line) or line == LONG_LINE:
            return line, skipped, probable_rows
        if line.strip():
            skipped += 1
            probable_rows += line.count(delimiter) - line.count(f"{delimiter} ") >= width - 1
    return "", skipped, probable_rows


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
