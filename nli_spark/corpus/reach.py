"""Bringing files within reach of Spark's readers, and naming those that it finds damaged."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from nli_spark.corpus.compression import READ_ERRORS, content_ending, ending, open_bytes
from nli_spark.errors import InputError
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Entry, Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_HEAD_BYTES = 32_768
_PACKING_RATIO = 4
_DAMAGE = re.compile(
    r"while reading file|FAILED_READ_FILE|hadoop\.io\.compress|not a Parquet file|not read footer"
)
_FAILED_FILE = re.compile(r"while reading file (\S+?)\.\s")


def tasks_share_disk(spark: "SparkSession") -> bool:
    master = str(spark.sparkContext.master)
    return master == "local" or master.startswith("local[")


def is_compressed(file: Location) -> bool:
    return content_ending(file.name) != ending(file.name)


def unpacked_bytes(files: Iterable[Entry]) -> int:
    """A guess, for the choice between Spark and this process."""
    return sum(file.size * (_PACKING_RATIO if is_compressed(file.location) else 1) for file in files)


def within_reach(file: Entry, copy: Location) -> Entry:
    """Hadoop has no codec for xz, needs a native library for zstd, and hides or refuses some names."""
    name = file.location.name
    is_awkward = ending(name) in {".xz", ".zst"} or name.startswith((".", "_")) or ":" in name
    # Work in a shared store is the sign of executors that do not see this disk.
    if not is_awkward and (copy.is_local or not file.location.is_local):
        return file
    with file.location.reading() as path, copy.writing() as draft, draft.open("wb") as target:
        try:
            with open_bytes(path) as content:
                shutil.copyfileobj(content, target)
        except READ_ERRORS as error:
            raise damaged(file.location, error) from error
        size = target.tell()
    return Entry(copy, False, size, file.modified)


def first_bytes(runner: Runner, file: Location) -> bytes:
    """The start of a file, decompressed, without fetching the rest from a store."""
    try:
        if file.is_local:
            with open_bytes(Path(file.uri)) as content:
                return content.read(_HEAD_BYTES)
        from nli_spark.spark.hadoop import HadoopPath

        return HadoopPath(runner.spark, file.spark_uri).head(_HEAD_BYTES)
    except READ_ERRORS as error:
        raise damaged(file, error) from error


@contextmanager
def naming_damaged_files(suspect: object = "An input file") -> Iterator[None]:
    """Spark names the file for some kinds of damage only. For the others, the message names `suspect`."""
    from nli_spark.spark import jvm

    try:
        yield
    except jvm.ERRORS as error:
        if not _DAMAGE.search(str(error)):
            raise
        named = _FAILED_FILE.search(str(error))
        raise damaged(spark_location(named[1]) if named else suspect, "Spark's log has the cause") from error


def damaged(name: object, cause: object) -> InputError:
    return InputError(f"{name} is cut short or cannot be read ({cause}). Download or copy it again.")


def spark_location(uri: str) -> Location:
    """From a file's name as Spark reports it."""
    return Location.parse(unquote(uri))
