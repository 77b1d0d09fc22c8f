"""CSV and TSV as people save them. The header tells the delimiter."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nli_spark.corpus.essays.columns import (
    HEADER_SEARCH_ROWS,
    Header,
    Wanted,
    header_row,
    likeness,
    read_header,
)
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.corpus.essays.text_files import MAX_LINE_CHARACTERS, bounded_lines, open_text

_DELIMITERS = ",;\t|"
# In a table of one column, commas and semicolons belong to the text.
_NO_DELIMITER = "\uffff"
_HEAD_CHARACTERS = 100_000


@dataclass(frozen=True)
class DelimitedFile:
    path: Path
    encoding: str
    delimiter: str
    header: Header
    header_row: int  # the rows, and the lines, down to the end of the header
    header_line: int

    def essays(self) -> Iterator[Essay]:
        """Where reading has to stop, each row from there on has that problem, so that all are counted."""
        quoted, last_row, last_line = not self._has_literal_quotes(), self.header_row, self.header_line
        try:
            for row, line, cells in self._rows(quoted=quoted):
                last_row, last_line = row, line
                if not self.header.holds_no_essay(cells):
                    yield essay_of_row(self.header, cells, row)
        except UnreadableError as error:
            for row in range(last_row + 1, last_row + 1 + max(self._count_likely_rows(last_line), 1)):
                yield Essay(row=row, problem=str(error))

    def _rows(self, *, quoted: bool) -> Iterator[tuple[int, int, list[str]]]:
        """Each row below the header, with its number and that of its last line."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        number = self.header_row
        with open_text(self.path, self.encoding) as file:
            reader = csv.reader(
                islice(bounded_lines(file), self.header_line, None),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=True,
            )
            try:
                for number, cells in enumerate(reader, self.header_row + 1):
                    yield number, self.header_line + reader.line_num, cells
            except csv.Error as error:
                raise UnreadableError(
                    f"row {number + 1} has a quote that does not close at the end of its cell, so no row "
                    'from there on is read. Check that the file is whole, and write quotes in texts as ""'
                ) from error

    def _count_likely_rows(self, after_line: int) -> int:
        """The lines that have the delimiters which come before a text."""
        count, delimiters = 0, max(self.header.positions["text"], len(self.header.names) > 1)
        with suppress(UnreadableError), open_text(self.path, self.encoding, "replace") as file:
            for line in islice(bounded_lines(file), after_line, None):
                count += bool(line.strip()) and line.count(self.delimiter) >= delimiters
        return count

    def _has_literal_quotes(self) -> bool:
        """Spreadsheets quote a TSV file's cells, and scripts often do not. It must be valid in one way."""
        if self.delimiter != "\t" or not self._has_a_row_on_each_line():
            return False
        header_breaks = self.header_line - self.header_row
        try:
            joined = [row for row, line, _ in self._rows(quoted=True) if line - row > header_breaks]
        except UnreadableError:
            return True
        if joined:
            raise UnreadableError(
                f"row {joined[0]} opens a quote that a later line closes, so those lines may be one essay or "
                "several. Save the table from a spreadsheet, or as JSON Lines"
            )
        return False

    def _has_a_row_on_each_line(self) -> bool:
        with suppress(UnreadableError):
            return all(len(cells) in (0, len(self.header.names)) for *_, cells in self._rows(quoted=False))
        return False


def read_delimited(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    if table := find_header(path, encoding, wanted):
        yield from table.essays()


def essay_of_row(header: Header, cells: list[str], number: int) -> Essay:
    # Trailing delimiters make nameless columns, which would hide a text that spills over.
    width = max(at for at, name in enumerate(header.names, 1) if name.strip())
    ends_with_text = header.positions["text"] == width - 1
    spills = any(map(str.strip, cells[width if ends_with_text else len(header.names) :]))
    # A row that stops at its text, short of the other columns, was cut by a line break.
    if spills or len(cells) <= header.positions["text"] + (not ends_with_text):
        return Essay(
            row=number,
            problem=f"the header has {width} cells and this row has {len(cells)}. "
            "Put each text that holds a delimiter or a line break in quotes, and remove notes and totals",
        )
    return header.essay(cells, number)


def find_header(path: Path, encoding: str, wanted: Wanted) -> DelimitedFile | None:
    """A file of nothing but spaces has no header."""
    with open_text(path, encoding) as file:
        head = file.read(_HEAD_CHARACTERS)
    if not head.strip():
        return None
    lines = [f"{line}\n" for line in head.split("\n")]
    candidates = [_likeliest_header(lines, delimiter, wanted) for delimiter in _DELIMITERS]
    delimiter, names, row, line = max(
        candidates, key=lambda found: (likeness(found[1], wanted), len(found[1]))
    )
    header = read_header(names, wanted)
    return DelimitedFile(path, encoding, delimiter if len(names) > 1 else _NO_DELIMITER, header, row, line)


def _likeliest_header(lines: list[str], delimiter: str, wanted: Wanted) -> tuple[str, list[str], int, int]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [(cells, reader.line_num) for cells in islice(reader, HEADER_SEARCH_ROWS)]
    at = header_row([cells for cells, _ in rows], wanted)
    return delimiter, rows[at][0], at + 1, rows[at][1]
