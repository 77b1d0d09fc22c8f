"""The tables that `predict` writes, each a folder of Parquet files. docs/formats.md describes the columns."""

import errno
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.errors import OutputError
from nli_spark.model.verdicts import VERDICT_SCHEMA, WRITER_SCHEMA
from nli_spark.scheduling.rows import ORIGIN, concatenated, conformed, schema_of, where, with_columns
from nli_spark.storage.location import Entry, Location

PREDICTIONS, REJECTED, WRITERS = "predictions", "rejected", "writers"
TABLES = {
    PREDICTIONS: ("id", *VERDICT_SCHEMA.names, *ORIGIN, "model", "run", "time", "author"),
    REJECTED: ("id", "reason", "duplicate_id", *ORIGIN, "model", "run", "time"),
    WRITERS: (*WRITER_SCHEMA.names, "model", "run"),
}
ROWS_IN_GROUP = 10_000
# A file is named after its first run. Format 2 also has merged files, named as run-000001-to-000020.
_FILE_NAME = re.compile(r"run-(\d+)(-to-\d+)?\.parquet")


def file_name(run: int) -> str:
    return f"run-{run:06d}.parquet"


def first_run(entry: Entry) -> int:
    """The number in a table file's name. Any other file has 0."""
    match = _FILE_NAME.fullmatch(entry.location.name)
    return int(match[1]) if match else 0


def table_files(folder: Location) -> list[Entry]:
    """A table's files in the order of their runs, without any that others have put among them."""
    return sorted(filter(first_run, folder.children()), key=first_run)


def read_batches(file: Location, columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of a file's rows, some thousands at a time. A column that the file lacks is null."""
    try:
        with file.reading() as path, pq.ParquetFile(path) as content:
            stored = [name for name in columns if name in content.schema_arrow.names]
            missing = dict.fromkeys(name for name in columns if name not in stored)
            for batch in content.iter_batches(ROWS_IN_GROUP, columns=stored, use_threads=False):
                if "best_guess" in missing:  # Formats 1 and 2 have it only as the first of `top`.
                    missing["best_guess"] = pc.list_element(batch["top"], 0)
                yield conformed(with_columns(batch, **missing), columns)
    except pa.ArrowInvalid as error:
        raise OutputError(
            f"{file} is damaged. Restore it, or remove it: texts that are still in the input "
            "are then scored again."
        ) from error


def read_table(file: Location, columns: Sequence[str]) -> pa.Table:
    return concatenated(read_batches(file, columns), columns)


def read_runs(files: Sequence[Entry], runs: Sequence[int], columns: Sequence[str]) -> Iterator[pa.Table]:
    """These runs' rows of a table, in batches. `columns` must have `run`. Only their files are opened."""
    starts = [first_run(entry) for entry in files]
    wanted = pa.array(runs, pa.int64())
    for position in sorted({bisect_right(starts, run) - 1 for run in runs} - {-1}):
        for rows in read_batches(files[position].location, columns):
            yield where(rows, pc.is_in(rows["run"], wanted))


def write_table(target: Location, columns: Sequence[str], groups: Iterable[pa.Table]) -> None:
    """Write a file with a row group for each of `groups`, and check that it was stored whole."""
    with target.writing() as path:
        with pq.ParquetWriter(path, schema_of(columns)) as writer:
            for group in groups:
                writer.write_table(conformed(group, columns), ROWS_IN_GROUP)
        # It may replace the only copy of earlier rows, so it has to outlast a power cut.
        with path.open("rb") as written:
            os.fsync(written.fileno())
        size = path.stat().st_size
    require_size(target, size)


def require_size(file: Location, size: int) -> Entry:
    entry = file.stat()
    if entry is None or entry.size != size:
        stored = entry.size if entry else 0
        raise OSError(errno.EIO, f"{file} was stored with {stored:,} of its {size:,} bytes")
    return entry
