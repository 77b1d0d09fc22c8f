"""The tables that `predict` writes, each a folder of Parquet files. docs/formats.md describes the columns."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.errors import OutputError
from nli_spark.model.verdicts import VERDICT_SCHEMA
from nli_spark.storage.location import Entry, Location

PREDICTIONS, REJECTED, WRITERS = TABLES = ("predictions", "rejected", "writers")

_ID = pa.field("id", pa.string())
_AUTHOR = pa.field("author", pa.string())
_ORIGIN = [
    pa.field("source", pa.string()),
    pa.field("row", pa.int64()),
    pa.field("text_hash", pa.string()),
    pa.field("context_hash", pa.string()),
]
RUN_FIELDS = [
    pa.field("model", pa.string()),
    pa.field("run", pa.int64()),
    pa.field("time", pa.timestamp("us", "UTC")),
]
# Which text a row is about.
IDENTITY_SCHEMA = pa.schema([_ID, _AUTHOR, *_ORIGIN])
RESULT_SCHEMAS = {
    PREDICTIONS: pa.schema([_ID, *VERDICT_SCHEMA, *_ORIGIN, *RUN_FIELDS, _AUTHOR]),
    REJECTED: pa.schema([_ID, ("reason", pa.string()), ("duplicate_id", pa.bool_()), *_ORIGIN, *RUN_FIELDS]),
}
INPUT_ORDER = [("source", "ascending"), ("row", "ascending")]

# A file is named after its first run. Format 2 also has merged files, named as run-000001-to-000020.
_FILE_NAME = re.compile(r"run-(\d+)(-to-\d+)?\.parquet")
_ROWS_IN_GROUP = 10_000


def file_name(run: int) -> str:
    return f"run-{run:06d}.parquet"


def first_run(file: Location) -> int:
    """The number in a table file's name. Any other file has 0."""
    match = _FILE_NAME.fullmatch(file.name)
    return int(match[1]) if match else 0


def table_files(folder: Location) -> list[Entry]:
    """A table's files in the order of their runs, without any that others have put among them."""
    ours = (entry for entry in folder.children() if first_run(entry.location))
    return sorted(ours, key=lambda entry: first_run(entry.location))


def read_batches(file: Location, schema: pa.Schema) -> Iterator[pa.Table]:
    """These columns of a file's rows, some thousands at a time. A column that the file lacks is null."""
    with file.reading() as path:
        try:
            with pq.ParquetFile(path) as content:
                stored = [name for name in schema.names if name in content.schema_arrow.names]
                for batch in content.iter_batches(_ROWS_IN_GROUP, columns=stored, use_threads=False):
                    missing = {f.name: pa.scalar(None, f.type) for f in schema if f.name not in stored}
                    yield conformed(with_constants(pa.Table.from_batches([batch]), missing), schema)
        except pa.ArrowInvalid as error:
            raise OutputError(
                f"{file} is damaged. Restore it, or remove it: texts that are still in the input "
                "are then scored again."
            ) from error


def read_table(file: Location, schema: pa.Schema) -> pa.Table:
    return concatenated(read_batches(file, schema), schema)


def write_table(target: Location, schema: pa.Schema, groups: Iterable[pa.Table]) -> None:
    """Write a file with a row group for each of `groups`, and check that it was stored whole."""
    with target.writing() as path:
        with pq.ParquetWriter(path, schema) as writer:
            for group in groups:
                writer.write_table(conformed(group, schema), _ROWS_IN_GROUP)
        # It may replace the only copy of earlier rows, so it has to outlast a power cut.
        with path.open("rb") as written:
            os.fsync(written.fileno())
        size = path.stat().st_size
    require_size(target, size)


def in_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The same rows, gathered into tables that are large enough to store well."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        waiting.append(batch)
        if sum(map(len, waiting)) >= _ROWS_IN_GROUP:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)


def require_size(file: Location, size: int) -> Entry:
    entry = file.stat()
    if entry is None or entry.size != size:
        stored = entry.size if entry else 0
        raise OSError(errno.EIO, f"{file} was stored with {stored:,} of its {size:,} bytes")
    return entry


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    # Spark names the parts of a list or a map differently, and marks some columns as never null.
    return table.select(schema.names).cast(schema)


def concatenated(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *(conformed(table, schema) for table in tables)])


def with_columns(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """The table with these columns added, or put in the place of those of the same name."""
    return pa.table({name: table[name] for name in table.schema.names} | dict(columns))


def with_constants(table: pa.Table, values: Mapping[str, object]) -> pa.Table:
    return with_columns(table, {name: pa.repeat(value, len(table)) for name, value in values.items()})


def keys(table: pa.Table, *columns: str) -> pa.ChunkedArray:
    """A string for each row, which is equal for two rows where all these columns are."""
    cells = (table[name].cast(pa.string()).fill_null("\0") for name in columns)
    return pc.binary_join_element_wise(*cells, "\x1f")


def is_among(table: pa.Table, others: pa.Table, *columns: str) -> pa.ChunkedArray:
    """For each row, whether some row of `others` has the same values in these columns."""
    return pc.is_in(keys(table, *columns), keys(others, *columns))


def where(table: pa.Table, mask: pa.Array) -> pa.Table:
    """As `Table.filter`, which would copy a table of which it keeps every row."""
    return table if pc.all(mask).as_py() else table.filter(mask)


def without(table: pa.Table, others: pa.Table, *columns: str) -> pa.Table:
    return where(table, pc.invert(is_among(table, others, *columns)))


def first_alike(table: pa.Table, *columns: str) -> pa.ChunkedArray:
    """For each row, the position of the first row that has the same values in these columns."""
    own = keys(table, *columns)
    return pc.index_in(own, own)
