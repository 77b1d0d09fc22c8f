"""The essays of a table in any format, and the readers of typed cells: JSON Lines, Parquet and xlsx."""

import json
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime, time
from itertools import chain, islice, starmap
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from defusedxml import ElementTree

from nli_spark.corpus.columns import HEADER_SEARCH_ROWS, Header, Row, Wanted
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.delimited import read_delimited
from nli_spark.corpus.schema import EMPTY_FILE, Essay, UnreadableError, longest_as_saved
from nli_spark.corpus.text_files import FILE_ERRORS, MARK_BAD_BYTES, WRONG_ENCODING, line_problem, read_lines
from nli_spark.settings.corpus import MOST_CHARACTERS

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".parquet", ".xlsx", *JSON_ENDINGS)
MAX_WORKBOOK_BYTES = 2**30
# No setting lets a longer text through.
LONGEST_CELL = longest_as_saved(MOST_CHARACTERS)
_BATCH_ROWS = 256
_BATCH_BYTES = 2**26
PACKED_ENDINGS = (".parquet", ".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".7z", ".rar")
_PACKED_BYTES_OF_AN_ESSAY = 1_000
_NOT_PLAIN = "its {!r} is a list or an object. Give one plain value"


def read_table(path: Path, encoding: str, wanted: Wanted, *, backslashes: bool = False) -> Iterator[Essay]:
    """An essay for each row. The file's ending tells its format."""
    kind = content_ending(path.name)
    if kind in JSON_ENDINGS:
        return _read_json(path, encoding, wanted)
    if kind == ".parquet":
        return _read_parquet(path, encoding, wanted)
    if kind == ".xlsx":
        return _read_workbook(path, wanted)
    return read_delimited(path, encoding, wanted, backslashes=backslashes)


def probable_texts(path: Path, encoding: str) -> int:
    """How many texts a file that cannot be read holds, going by its lines or by its size."""
    kind, count = content_ending(path.name), 0
    with suppress(*FILE_ERRORS, pa.ArrowException, UnicodeError):
        if kind in PACKED_ENDINGS:
            count = path.stat().st_size // _PACKED_BYTES_OF_AN_ESSAY
            return int(pq.read_metadata(path).num_rows) if kind == ".parquet" else count
        if kind == ".conllu":
            for line in read_lines(path, encoding):
                count += "newdoc" in line.replace("\0", "")
        elif kind in (*TABLE_ENDINGS, ".txt"):
            count = 0 if kind in JSON_ENDINGS else -1  # for the header
            for line in read_lines(path, encoding):
                count += bool(line.strip("\0 \n"))
    return count


def _as_text(value: Any) -> str:
    """As a spreadsheet shows it. Pandas turns a column of whole numbers with a gap into floats."""
    if value is None:
        return ""
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _read_json(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    lines = ((number, line) for number, line in enumerate(read_lines(path, encoding), 1) if line.strip())
    first = list(islice(lines, 2))
    if not first:
        raise UnreadableError(EMPTY_FILE)
    if all(_json_object(line) is None for _, line in first):
        # Where every line would fail, one message will do.
        if "\0" in first[0][1]:
            raise UnreadableError(WRONG_ENCODING)
        if re.match(r"\s*(\[|\{\s*$)", first[0][1]):
            raise UnreadableError("it is not JSON Lines. Save it with one whole object on each line")
    # Writers leave out the keys of null values.
    wanted = wanted.with_only_main_needed()
    header = None
    for number, line in chain(first, lines):
        try:
            if (fields := _json_object(line)) is None:
                raise UnreadableError(line_problem(line) or "it is not a whole JSON object. Correct it")
            if header is None or header.names != list(fields):
                header = Header(list(fields), wanted)
            cells = list(fields.values())
            for at in header.positions.values():
                if isinstance(cells[at], list | dict):
                    raise UnreadableError(_NOT_PLAIN.format(header.names[at]))
                cells[at] = _as_text(cells[at])
            yield header.essay(Row(number, cells))
        except UnreadableError as error:
            yield Essay(row=number, problem=str(error))


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        # Files that were joined have a byte order mark where each began.
        found = json.loads(line.lstrip("\ufeff"), parse_int=str)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _read_parquet(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    """Parquet's strings are UTF-8. The encoding is that of columns of plain bytes."""
    try:
        with pq.ParquetFile(path) as table:
            schema, metadata = table.schema_arrow, table.metadata
    except (pa.ArrowException, UnicodeError) as error:
        raise UnreadableError("it is not a whole, valid Parquet file. Write or copy it again") from error
    classes = _class_names(schema)
    if "label" in classes and "l1" in wanted.names.keys() - wanted.needed:
        wanted = wanted.adding("l1", ("l1", "label"), is_needed=False)
    names = sorted({schema.names[at] for at in Header(schema.names, wanted).positions.values()})
    if nested := [name for name in names if pa.types.is_nested(schema.field(name).type)]:
        raise UnreadableError(_NOT_PLAIN.format(nested[0]))
    header, last = Header(names, wanted), 0
    for group in range(metadata.num_row_groups):
        number, last = last, last + metadata.row_group(group).num_rows
        try:
            for batch in _row_group_batches(path, metadata, group, names):
                columns = [_texts(batch[name], encoding, classes.get(name)) for name in names]
                for cells in zip(*columns, strict=True):
                    number += 1
                    yield header.essay(Row(number, cells))
        except (UnreadableError, pa.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = error if isinstance(error, UnreadableError) else "are damaged. Write or copy it again"
            problem = f"rows {number + 1} to {last} {cause}"
            yield Essay(row=number + 1, problem=problem, weight=max(1, last - number))


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a ClassLabel column as numbers, and their names in the file's metadata."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: {-1: "", **dict(enumerate(map(str, feature["names"])))}  # -1 is a test set's hidden label
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _row_group_batches(
    path: Path, metadata: pq.FileMetaData, group: int, names: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """In bounded memory however well it is compressed: a value that a dictionary repeats is held once."""
    rows = metadata.row_group(group)
    chunks = [chunk for chunk in map(rows.column, range(rows.num_columns)) if chunk.path_in_schema in names]
    as_dictionaries, batch_rows = [], _BATCH_ROWS
    for chunk in chunks:
        if chunk.total_uncompressed_size > max(4 * _BATCH_BYTES, rows.num_rows * LONGEST_CELL):
            raise UnreadableError(f"unpack to over {LONGEST_CELL:,} bytes each. Divide their texts")
        if any(name.startswith("DELTA") for name in chunk.encodings):
            # Arrow cannot read these as a dictionary, and each value may be as long as the whole chunk.
            batch_rows = min(batch_rows, 1 + _BATCH_BYTES // (1 + chunk.total_uncompressed_size))
        else:
            as_dictionaries.append(chunk.path_in_schema)
    with pq.ParquetFile(
        path, metadata=metadata, read_dictionary=as_dictionaries, buffer_size=2**20, pre_buffer=False
    ) as table:
        yield from table.iter_batches(batch_rows, [group], names, use_threads=False)


def _texts(column: pa.Array, encoding: str, class_names: dict[int, str] | None) -> list[str]:
    if pa.types.is_dictionary(column.type):
        used = column.indices.unique()
        texts = _texts(column.dictionary.take(used), encoding, class_names)
        by_index = dict(zip(used.to_pylist(), texts, strict=True))
        return [by_index[index] for index in column.indices.to_pylist()]
    if column.type in (pa.string(), pa.large_string()):
        column, encoding = column.cast(pa.large_binary()), "utf-8"
    values = column.to_pylist()
    if class_names:
        values = [class_names.get(value, value) for value in values]
    return [v.decode(encoding, MARK_BAD_BYTES) if isinstance(v, bytes) else _as_text(v) for v in values]


def _read_workbook(path: Path, wanted: Wanted) -> Iterator[Essay]:
    """The sheet that has the wanted columns, whichever it is, as Excel shows it."""
    from openpyxl.reader.excel import ExcelReader  # slow to import, and seldom needed

    try:
        workbook = ExcelReader(path, read_only=True, data_only=True)
        with closing(workbook.archive) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise UnreadableError(f"it unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV")
            # The warnings are of styles and extensions that only a program that saves the file would need.
            with warnings.catch_warnings(action="ignore"):
                workbook.read()
            sheet, top = _wanted_sheet(workbook.wb.worksheets, wanted)
            members = {listed.name: link.target for listed, link in workbook.parser.find_sheets()}
            with archive.open(members[sheet.title]) as content:
                merged = _merged_cells(content)
            at = wanted.header_row(top)
            header = Header(top[at], wanted)
            below = islice(starmap(Row, enumerate(_cells(sheet), 1)), at + 1, None)
            yield from map(header.essay, _unmerged(header.body(below), merged, header))
    except (UnreadableError, OSError):
        raise
    except Exception as error:  # A damaged workbook makes its libraries raise errors of every kind.
        raise UnreadableError(
            "it is not a whole, unencrypted Excel workbook without XML entities. Save it again, or as CSV"
        ) from error


def _wanted_sheet(sheets: list[Any], wanted: Wanted) -> tuple[Any, list[list[str]]]:
    """The sheet, and its first rows."""
    tops = [list(islice(_cells(sheet), HEADER_SEARCH_ROWS)) for sheet in sheets]
    scores = [max(map(wanted.likeness, top), default=(False, -1)) for top in tops]
    # A legend may name the text column too, but not beside the others.
    rivals = [
        sheet.title
        for sheet, (has_main, count) in zip(sheets, scores, strict=True)
        if has_main and count >= min(2, max(scores)[1])
    ]
    if len(rivals) > 1:
        raise UnreadableError(
            f"the sheets {', '.join(map(repr, rivals))} all hold essays. Join them, or save each by itself"
        )
    best = scores.index(max(scores))
    if not any(map(any, tops[best])):
        raise UnreadableError(EMPTY_FILE)
    return sheets[best], tops[best]


def _merged_cells(sheet: IO[bytes]) -> dict[tuple[int, int], int]:
    """The last row of each merged cell, by its first row and its column's position.

    openpyxl gives these only with the whole sheet in memory.
    """
    from openpyxl.utils.cell import range_boundaries

    merged = {}
    for _, element in ElementTree.iterparse(sheet):
        if element.tag.endswith("}mergeCell"):
            column, first_row, _, last_row = range_boundaries(element.get("ref"))
            merged[first_row, column - 1] = last_row
        element.clear()
    return merged


def _unmerged(rows: Iterator[Row], merged: dict[tuple[int, int], int], header: Header) -> Iterator[Row]:
    """A merged cell gives its value to each of its rows, unless it is a text."""
    latest = {at: (0, "") for key, at in header.positions.items() if key != "text"}  # last row, value
    for row in rows:
        cells = [*row.cells, *[""] * (len(header.names) - len(row.cells))]
        for at, (last_row, value) in latest.items():
            if (row.number, at) in merged:
                latest[at] = merged[row.number, at], cells[at]
            elif row.number <= last_row:
                cells[at] = value
        yield Row(row.number, cells)


def _cells(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    def shown(cell: Any) -> str:
        if cell.data_type == "e":  # such as #NAME?, where Excel took a text for a formula
            return ""
        if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):
            return str(cell.value).zfill(len(cell.number_format))
        text = _as_text(cell.value)
        # Many cells can share one huge text, which is refused without being searched.
        return text if len(text) > LONGEST_CELL else str(unescape(text))

    sheet.reset_dimensions()  # Some writers state them wrongly.
    return ([shown(cell) for cell in row] for row in sheet.iter_rows())
