"""Text files as blocks of bytes that hold whole lines. Only a line feed ends a line, as in KenLM."""

import codecs
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa

from nli_spark.corpus.compression import READ_ERRORS, content_ending, ending, open_bytes
from nli_spark.corpus.listing import is_documentation, report_passed_over, visible_files
from nli_spark.corpus.reach import damaged, is_compressed, spark_location, tasks_share_disk, within_reach
from nli_spark.errors import InputError
from nli_spark.storage.location import Entry, Location

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

MAX_LINE_BYTES = 200_000_000
BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Block:
    """Some lines of one file, each with its line feed."""

    file: Location
    split_start: int  # One task reads a split of a file, and yields its blocks in order.
    lines: bytes


@dataclass(frozen=True)
class Split:
    """The lines of a local file that start within a range of its bytes."""

    file: Location
    start: int = 0
    end: int = 2**62

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[Block]:
        try:
            with io.BufferedReader(open_bytes(Path(self.file.uri))) as content:  # type: ignore[type-var]
                position = self.start
                if position:
                    content.seek(position - 1)
                    position += len(self._rest_of_line(content)) - 1
                while position < self.end and (lines := content.read(min(size, self.end - position))):
                    if not lines.endswith(b"\n"):
                        lines += self._rest_of_line(content)
                    is_first, position = position == 0, position + len(lines)
                    if is_first:
                        _check_line_ends(lines, self.file)
                        lines = lines.removeprefix(codecs.BOM_UTF8)
                    yield Block(self.file, self.start, lines if lines.endswith(b"\n") else lines + b"\n")
        except READ_ERRORS as error:
            raise damaged(self.file, error) from error

    def _rest_of_line(self, content: BinaryIO) -> bytes:
        rest = content.readline(MAX_LINE_BYTES + 1)
        _check_length(len(rest), self.file)
        return rest


def text_files(location: Location) -> list[Entry]:
    files = visible_files(location, "--text")
    notes = [file for file in files if file.location != location and is_documentation(file.location)]
    report_passed_over(notes, location, "they are documentation")
    if texts := [file for file in files if file.size and file not in notes]:
        return texts
    raise InputError(f"{location} holds no text. Give --text with one tokenized sentence a line.")


def splits(files: Sequence[Entry], size: int = BLOCK_BYTES) -> Iterator[Split]:
    for file in files:
        if is_compressed(file.location):
            yield Split(file.location)
        else:
            yield from (Split(file.location, start, start + size) for start in range(0, file.size, size))


def local_blocks(files: Sequence[Entry]) -> Iterator[Block]:
    return (block for split in splits(files) for block in split.blocks())


def blocks_on_spark(spark: "SparkSession", files: Sequence[Entry], scratch: Location) -> "RDD[Block]":
    """Files that executors could not open are first copied to `scratch`."""
    context = spark.sparkContext
    # Tasks read a local file many times faster than Spark hands it to them. Only Spark can split bzip2.
    is_direct = all(file.location.is_local and ending(file.location.name) != ".bz2" for file in files)
    if is_direct and tasks_share_disk(spark):
        found = list(splits(files))
        packed = sum(is_compressed(file.location) for file in files)
        tasks = sum(file.size for file in files) // BLOCK_BYTES + 1
        tasks = max(tasks, min(packed, 4 * context.defaultParallelism), context.defaultParallelism)
        return context.parallelize(found, min(tasks, len(found))).flatMap(Split.blocks)

    from nli_spark.spark import jvm

    originals = {
        within_reach(file, scratch / f"{number}{content_ending(file.location.name)}").location: file.location
        for number, file in enumerate(files)
    }
    lines = spark.read.text([file.spark_glob for file in originals], lineSep="\n")
    table = lines.selectExpr("input_file_name()", "input_file_block_start()", "cast(value as binary)")
    return jvm.arrow_batches(table).flatMap(lambda batch: _as_blocks(batch, originals))


def joined_utf8(blocks: Iterable[Block]) -> Iterator[bytes]:
    """The blocks' lines, which must be UTF-8. Those of small blocks are joined."""
    pending: list[bytes] = []
    size = 0
    for block in blocks:
        check_utf8(block)
        pending.append(block.lines)
        size += len(block.lines)
        if size >= BLOCK_BYTES // 2:
            yield b"".join(pending)
            pending, size = [], 0
    if pending:
        yield b"".join(pending)


def check_utf8(block: Block) -> None:
    if not is_utf8(block.lines):
        raise InputError(f"{block.file} is not text in UTF-8. Convert it, for instance with iconv.")


def is_utf8(content: bytes) -> bool:
    try:
        pa.array([content], pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def _as_blocks(batch: pa.RecordBatch, originals: Mapping[Location, Location]) -> Iterator[Block]:
    """From Spark's rows of a file's name, the start of a split, and a line."""
    rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
    for (uri, split_start), own in groupby(rows, itemgetter(0, 1)):
        read = spark_location(uri)
        file, lines = originals.get(read, read), [line for _, _, line in own]
        _check_length(max(map(len, lines)), file)
        if split_start == 0 and len(batch) == 1:
            _check_line_ends(lines[0], file)
        yield Block(file, split_start, b"\n".join([*lines, b""]))


def _check_line_ends(start: bytes, file: Location) -> None:
    if b"\n" not in start and b"\r" in start.rstrip():
        raise InputError(
            f"{file} ends its lines with carriage returns alone, as old Macs did. "
            "Convert them to line feeds, for instance with tr '\\r' '\\n'."
        )


def _check_length(size: int, file: Location) -> None:
    if size > MAX_LINE_BYTES:
        raise InputError(
            f"{file} has a line of more than {MAX_LINE_BYTES:,} bytes. Give each sentence its own line."
        )
