"""Parquet files in and out as streams of batches, in bounded memory and without pandas."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.corpus.plain_arrow import array
from nli_spark.errors import OutputError
from nli_spark.storage.location import Entry, Location

ROWS_AT_A_TIME = 10_000


@dataclass(frozen=True)
class Where:
    """Rows chosen by one column."""

    column: str
    test: Callable[[pa.Array], pa.BooleanArray]

    def mask(self, batch: pa.RecordBatch) -> pa.BooleanArray:
        return self.test(batch[self.column])


def among(column: str, values: pa.Array) -> Where:
    return Where(column, lambda cells: pc.is_in(cells, values))


def after_run(number: int) -> Where:
    return Where("run", lambda runs: pc.greater(runs, array([number], pa.int64())[0]))


def read_batches(
    file: Location, columns: Sequence[str] | None = None, where: Where | None = None
) -> Iterator[pa.RecordBatch]:
    with file.reading() as path:
        try:
            with pq.ParquetFile(path) as content:
                if where is None:
                    yield from content.iter_batches(ROWS_AT_A_TIME, columns=columns, use_threads=False)
                    return
                # Most files have none of the rows, which one column shows.
                tested = content.iter_batches(10 * ROWS_AT_A_TIME, columns=[where.column], use_threads=False)
                if any(where.mask(batch).true_count for batch in tested):
                    for batch in content.iter_batches(ROWS_AT_A_TIME, columns=columns, use_threads=False):
                        yield batch.filter(where.mask(batch))
        except pa.ArrowInvalid as error:
            raise OutputError(
                f"{file} is damaged. Restore it, or remove it: texts that are still in the input "
                "are then scored again."
            ) from error


class RowWriter:
    """Gathers small batches into row groups."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._waiting: list[pa.RecordBatch] = []
        self._rows = 0

    def write(self, batch: pa.RecordBatch) -> None:
        # Spark names the parts of a list or a map differently, and marks some columns as never null.
        schema = self._writer.schema
        self._waiting.append(batch.select(schema.names).cast(schema))
        self._rows += len(batch)
        if self._rows >= ROWS_AT_A_TIME:
            self.end_group()

    def end_group(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._rows = [], 0


@contextmanager
def writing_rows(target: Location, schema: pa.Schema) -> Iterator[RowWriter]:
    with target.writing() as path:
        with pq.ParquetWriter(path, schema) as file:
            writer = RowWriter(file)
            yield writer
            writer.end_group()
        # It may replace the only copy of earlier rows, so it has to outlast a power cut.
        with path.open("rb") as written:
            os.fsync(written.fileno())
        size = path.stat().st_size
    require_size(target, size)


def require_size(file: Location, size: int) -> Entry:
    entry = file.stat()
    if entry is None or entry.size != size:
        raise OSError(
            errno.EIO, f"{file} was stored with {entry.size if entry else 0:,} of its {size:,} bytes"
        )
    return entry
