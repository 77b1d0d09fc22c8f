"""The columns of a run's rows, and operations on Arrow tables of them. None of these reads a file."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.schema import READ_SCHEMA
from nli_spark.model.verdicts import VERDICT_SCHEMA, WRITER_SCHEMA

ORIGIN = ("source", "row", "text_hash", "context_hash")
IDENTITY = ("id", "author", *ORIGIN)  # which text a row is about
PREDICTION_KEY = ("id", "text_hash", "context_hash", "run")  # what tells a prediction from all others
INPUT_ORDER = [("source", "ascending"), ("row", "ascending")]
# A column has the same type in every table.
_TYPES = {
    **{field.name: field.type for field in (*READ_SCHEMA, *VERDICT_SCHEMA, *WRITER_SCHEMA)},
    **dict.fromkeys(["text_hash", "context_hash", "model", "outcome"], pa.string()),
    **dict.fromkeys(["duplicate_id", "scored", "current"], pa.bool_()),
    "run": pa.int64(),
    "time": pa.timestamp("us", "UTC"),
}


def schema_of(columns: Iterable[str]) -> pa.Schema:
    return pa.schema((name, _TYPES[name]) for name in columns)


def conformed(rows: pa.Table | pa.RecordBatch, columns: Sequence[str]) -> pa.Table:
    # Spark names the parts of a list or a map differently, and marks some columns as never null.
    return pa.table(rows.select(columns)).cast(schema_of(columns))


def concatenated(tables: Iterable[pa.Table], columns: Sequence[str]) -> pa.Table:
    empty = schema_of(columns).empty_table()
    return pa.concat_tables([empty, *(conformed(rows, columns) for rows in tables)])


def with_columns(rows: pa.Table | pa.RecordBatch, **columns: object) -> pa.Table:
    """The rows with these columns added or replaced. A value that is no array is that of every row."""
    for name, values in columns.items():
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            columns[name] = pa.repeat(pa.scalar(values, _TYPES[name]), len(rows))
    return pa.table({name: rows[name] for name in rows.schema.names} | columns)


def where(rows: pa.Table, mask: pa.Array) -> pa.Table:
    """As `Table.filter`, which would copy a table of which it keeps every row."""
    return rows if pc.all(mask).as_py() else rows.filter(mask)


def keys(rows: pa.Table, *columns: str) -> pa.ChunkedArray:
    """A string for each row, which is equal for two rows where all these columns are."""
    cells = (rows[name].cast(pa.string()).fill_null("\0") for name in columns)
    return pc.binary_join_element_wise(*cells, "\x1f")


def is_among(rows: pa.Table, others: pa.Table, *columns: str) -> pa.ChunkedArray:
    """For each row, whether some row of `others` has the same values in these columns."""
    return pc.is_in(keys(rows, *columns), keys(others, *columns))


def lookup_among(others: pa.Table, *columns: str) -> Callable[[pa.Table], pa.Array]:
    """`is_among` for many batches in turn, for each of which Arrow would hash `others` anew."""
    known = frozenset(keys(others, *columns).to_pylist())
    return lambda rows: pa.array([key in known for key in keys(rows, *columns).to_pylist()], pa.bool_())


def without(rows: pa.Table, others: pa.Table, *columns: str) -> pa.Table:
    return where(rows, pc.invert(is_among(rows, others, *columns)))
