"""Arrow batches in RDDs, and their results on the driver.

The estimator works on RDDs because it must choose each block's partition, and read one shuffle in two jobs.
DataFrames offer neither.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from nli_spark.spark import jvm

Item = TypeVar("Item")

_BATCH_BYTES = 4 << 20
_SMALLEST_WAVE = 32


def arrow_batches(table: DataFrame) -> "RDD[pa.RecordBatch]":
    """The table's rows in batches of a few megabytes, or of one row where that is larger."""
    return jvm.arrow_batches(table).mapPartitions(resized)


def collect_in_waves(results: "RDD[Item]") -> Iterator[list[Item]]:
    """Collect a few partitions at a time, so that the driver can merge them before the next ones come."""
    context, partitions = results.context, range(results.getNumPartitions())
    size = max(_SMALLEST_WAVE, 2 * context.defaultParallelism)
    for start in partitions[::size]:
        yield context.runJob(results, iter, list(partitions[start : start + size]))


def fold(items: Iterable[Item], merge: Callable[[list[Item]], Item], at_once: int = 16) -> list[Item]:
    """All items merged into one, holding few at a time. No items give none."""
    remaining, merged = iter(items), list[Item]()
    while more := list(islice(remaining, at_once)):
        merged = [merge(merged + more)]
    return merged


def resized(batches: Iterable[pa.RecordBatch], size: int = _BATCH_BYTES) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about this many bytes. Spark's own go by the number of rows."""
    pending: list[pa.RecordBatch] = []
    pending_bytes = 0.0
    for batch in batches:
        # `nbytes` crashes on the nested lists with no items that Spark sends for a missing layer.
        row_bytes = (batch.get_total_buffer_size() + 1) / max(batch.num_rows, 1)
        rows = max(int(size / row_bytes), 1)
        for start in range(0, batch.num_rows, rows):
            pending.append(batch.slice(start, rows))
            pending_bytes += row_bytes * pending[-1].num_rows
            if pending_bytes > size // 2:
                yield pa.concat_batches(pending)
                pending, pending_bytes = [], 0.0
    if pending:
        yield pa.concat_batches(pending)
