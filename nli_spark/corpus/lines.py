"""Text with one tokenized sentence a line, as `lmplz` reads it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, functions

from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.listing import is_documentation, report_passed_over, visible_files
from nli_spark.corpus.reach import naming_damaged_files, spark_location, within_reach
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.storage import Location

__all__ = ["naming_damaged_files", "read_lines", "split_lines"]

MAX_LINE_BYTES = 200_000_000


def read_lines(spark: SparkSession, location: Location, scratch: Location) -> DataFrame:
    """The column `line` of a file or a folder, for `split_lines`. Several files add the column `file`.

    Files that executors could not open are first copied to `scratch`.
    """
    files = visible_files(location, "--text")
    notes = [file for file in files if file.location != location and is_documentation(file.location)]
    report_passed_over(notes, location, "they are documentation")
    paths = [
        within_reach(file, scratch / f"{number}{content_ending(file.location.name)}").location.spark_glob
        for number, file in enumerate(files)
        if file.size and file not in notes
    ]
    if not paths:
        raise InputError(f"{location} holds no text. Give --text with one tokenized sentence a line.")
    lines = spark.read.schema("line string").text(paths)
    return lines.withColumn("file", functions.input_file_name()) if len(paths) > 1 else lines


def split_lines(batch: pa.RecordBatch, location: Location) -> pa.Array:
    """Each line's tokens. Like `lmplz`, it splits at spaces, tabs and NULs, and keeps empty lines."""
    _check(batch, location)
    lines = batch.column("line")
    content = lines.buffers()[2].to_pybytes()
    for separator in "\t\0":
        if separator.encode() in content:
            lines = pc.replace_substring(lines, separator, " ")
    pieces = pc.split_pattern(lines, " ")
    is_token = pc.binary_length(pieces.values).to_numpy() > 0
    if is_token.all():
        return pieces
    offsets = np.append(0, np.cumsum(is_token))[pieces.offsets.to_numpy()]
    return pa.ListArray.from_arrays(offsets, pieces.values.filter(is_token))


def _check(batch: pa.RecordBatch, location: Location) -> None:
    def file_of(row: int) -> Location:
        return spark_location(batch.column("file")[row].as_py()) if "file" in batch.column_names else location

    lines = batch.column("line")
    lengths = pc.binary_length(lines).to_numpy()
    if lengths.max(initial=0) > MAX_LINE_BYTES:
        raise InputError(
            f"{file_of(lengths.argmax())} has a line of {lengths.max():,} bytes, and the limit is "
            f"{MAX_LINE_BYTES:,}. Put each sentence on a line of its own."
        )
    if not _is_utf8(lines):
        row = next(row for row in range(len(lines)) if not _is_utf8(lines.slice(row, 1)))
        raise InputError(f"{file_of(row)} is not text in UTF-8. Convert it, for instance with iconv.")


def _is_utf8(lines: pa.Array) -> bool:
    """Spark hands on a file's bytes unchecked."""
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
