"""A table as a folder of Parquet parts, as Spark writes one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from nli_spark.storage.location import Location

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_IN_BATCH = 1000


def part_files(folder: Location) -> list[Location]:
    return [entry.location for entry in folder.children() if entry.location.name.startswith("part-")]


def read_parts(folder: Location) -> Iterator[pa.RecordBatch]:
    """The rows of a folder that Spark or `write_parts` wrote."""
    for part in part_files(folder):
        with part.reading() as path:
            yield from batches_in(path)


def batches_in(part: Path | bytes) -> Iterator[pa.RecordBatch]:
    """The rows of one part, given by its path or its content."""
    import pyarrow as pa  # Not at the top, which --help has to wait for.
    import pyarrow.parquet as pq

    with pq.ParquetFile(pa.BufferReader(part) if isinstance(part, bytes) else part) as table:
        yield from table.iter_batches(_ROWS_IN_BATCH)


def write_parts(batches: Iterable[pa.RecordBatch], folder: Location) -> None:
    """A Parquet file for each batch, so that Spark can read them in several tasks."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number, batch in enumerate(batches):
        with (folder / f"part-{number:05}.parquet").writing() as path:
            pq.write_table(pa.Table.from_batches([batch]), path)
