"""Tables whose cells have types: JSON Lines, Parquet and Excel workbooks."""

import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.essays.columns import (
    HEADER_SEARCH_ROWS,
    Header,
    Wanted,
    header_row,
    likeness,
    read_header,
)
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.corpus.essays.text_files import bounded_lines, open_text

MAX_WORKBOOK_BYTES = 2**30
_PARQUET_BATCH_ROWS = 256
_PADDED_NUMBER = re.compile(r"0{2,}")


def read_json_lines(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    with open_text(path, encoding) as file:
        lines = ((number, line) for number, line in enumerate(bounded_lines(file), 1) if line.strip())
        header = None
        # Writers leave out the keys of null values.
        optional = {column: (name, False) for column, (name, _) in wanted.items()}
        for count, (number, line) in enumerate(lines):
            if count == 0 and (line.lstrip().startswith("[") or line.strip() == "{"):
                raise UnreadableError("it is not JSON Lines. Save it with one whole object on each line")
            try:
                fields = json.loads(line, parse_int=str)
                if header is None or header.names != list(fields.keys()):
                    header = read_header(list(fields.keys()), optional | {"text": wanted["text"]})
                yield _essay(header, list(fields.values()), number)
            except (ValueError, RecursionError, AttributeError):
                yield Essay(row=number, problem="it is not a whole JSON object. Mend or remove the line")
            except UnreadableError as error:
                yield Essay(row=number, problem=str(error))


def read_parquet(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
            whole = read_header(table.schema_arrow.names, wanted)
            names = sorted({whole.names[at] for at in whole.positions.values()})
            header = read_header(names, wanted)
            rows = (
                row
                for batch in table.iter_batches(_PARQUET_BATCH_ROWS, columns=names)
                for row in zip(*(batch[name].to_pylist() for name in names), strict=True)
            )
            for number, row in enumerate(rows, 1):
                yield _essay(header, row, number, encoding)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise UnreadableError("it is not a whole, valid Parquet file. Write or copy it again") from error


def read_workbook(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    """The sheet that has the essays, whichever it is. A workbook names its own encoding."""
    from openpyxl import load_workbook  # slow to import, and seldom needed

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise UnreadableError(f"it unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV")
        # The warnings are of styles and extensions that only a program that saves the file would need.
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            yield from _sheet_essays(_essay_sheet(workbook.worksheets, wanted), wanted)
    except (UnreadableError, OSError):
        raise
    except Exception as error:  # A damaged workbook makes its libraries raise errors of every kind.
        raise UnreadableError(
            "it is not a whole, unencrypted Excel workbook without XML entities. Save it again, or as CSV"
        ) from error


def _essay_sheet(sheets: list[Any], wanted: Wanted) -> Any:
    def best_likeness(sheet: Any) -> tuple[bool, int]:
        rows = islice(_sheet_rows(sheet), HEADER_SEARCH_ROWS)
        return max((likeness(row, wanted) for row in rows), default=(False, -1))

    scores = [best_likeness(sheet) for sheet in sheets]
    # A legend may name the text column too, but not beside the others.
    rivals = [
        sheet.title
        for sheet, (has_text, count) in zip(sheets, scores, strict=True)
        if has_text and count >= min(2, max(scores)[1])
    ]
    if len(rivals) > 1:
        raise UnreadableError(
            f"the sheets {', '.join(map(repr, rivals))} all hold essays. Join them, or save each by itself"
        )
    return sheets[scores.index(max(scores))]


def _sheet_essays(sheet: Any, wanted: Wanted) -> Iterator[Essay]:
    rows = _sheet_rows(sheet)
    first = list(islice(rows, HEADER_SEARCH_ROWS))
    if not first:
        return
    at = header_row(first, wanted)
    header = read_header(first[at], wanted)
    for number, cells in enumerate(chain(first[at + 1 :], rows), at + 2):
        if not header.holds_no_essay(cells):
            yield header.essay(cells, number)


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    def shown(cell: Any) -> str:
        if cell.data_type == "e":  # such as #NAME?, where Excel took a text for a formula
            return ""
        if isinstance(cell.value, int) and _PADDED_NUMBER.fullmatch(cell.number_format):
            return str(cell.value).zfill(len(cell.number_format))
        return str(unescape(_as_text(cell.value)))

    sheet.reset_dimensions()  # Some writers state them wrongly.
    return ([shown(cell) for cell in row] for row in sheet.iter_rows())


def _essay(header: Header, cells: Any, row: int, encoding: str = "utf-8") -> Essay:
    values = {column: cells[at] for column, at in header.positions.items()}
    for column, value in values.items():
        if isinstance(value, list | dict):
            return Essay(row=row, problem=f"its {column} is a list or an object. Give one plain value")
    texts: dict[str, Any] = {column: _as_text(value, encoding) for column, value in values.items()}
    return Essay(**texts, row=row)


def _as_text(value: Any, encoding: str = "utf-8") -> str:
    """As a spreadsheet shows it. Pandas turns a column of whole numbers with a gap into floats."""
    if value is None:
        return ""
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return value.decode(encoding) if isinstance(value, bytes) else str(value)
