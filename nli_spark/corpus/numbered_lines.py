"""Each line of some files as a row, whose id is its file and its number."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.lines import Block, blocks_on_spark, check_utf8
from nli_spark.storage.location import Entry, Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SplitName = tuple[str, int]  # a file, and where in it a split starts


def numbered(
    blocks: Iterable[Block], names: Mapping[str, str], lines_before: Mapping[SplitName, int] | None = None
) -> Iterator[pa.RecordBatch]:
    """Rows of id, line and text. `names` has each file's, by its URI.

    Without `lines_before`, the blocks are all of their files, in order.
    """
    seen: Counter[SplitName] = Counter()
    for block in blocks:
        check_utf8(block)
        split = (block.file.uri, block.split_start if lines_before else 0)
        whole = pa.array([block.lines[:-1]], pa.binary()).cast(pa.string())
        texts = pc.utf8_rtrim(pc.split_pattern(whole, "\n").flatten(), "\r")
        first = (lines_before[split] if lines_before else 0) + seen[split] + 1
        seen[split] += len(texts)
        numbers = pa.array(np.arange(first, first + len(texts)))
        ids = pc.binary_join_element_wise(names[block.file.uri], numbers.cast(pa.string()), ":")
        yield pa.record_batch({"id": ids, "line": numbers, "text": texts})


def numbered_on_spark(
    spark: "SparkSession", files: Sequence[Entry], names: Mapping[str, str], scratch: Location
) -> "DataFrame":
    """The files are read twice, as a line's number depends on the splits before its own."""
    from nli_spark.spark.jvm import bytes_table

    blocks = blocks_on_spark(spark, files, scratch)
    sizes = blocks.map(lambda block: ((block.file.uri, block.split_start), block.lines.count(b"\n")))
    lines_before: dict[SplitName, int] = {}
    seen: Counter[str] = Counter()
    for split, lines in sorted(sizes.collect()):
        lines_before.setdefault(split, seen[split[0]])
        seen[split[0]] += lines
    batches = blocks.mapPartitions(lambda own: map(_packed, numbered(own, names, lines_before)))
    return bytes_table(spark, batches).mapInArrow(_unpacked, "id string, line long, text string")


def _packed(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch.column(0):
            yield from pa.ipc.open_stream(packed.as_buffer())
