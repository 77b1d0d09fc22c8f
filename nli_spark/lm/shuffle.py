"""How blocks of arrays get from one task to another.

On one machine they go through spill files, and the tasks are the runner's. Only a cluster uses Spark's own
shuffle: its way between two Python processes leads through the JVM, and takes longer than the counting does.
It works on RDDs because it must choose each block's partition, and read one shuffle in several jobs.
"""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from nli_spark.lm.arpa import Lines
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to
from nli_spark.storage.parts import read_parts

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame, SparkSession

Item = TypeVar("Item")
# A task's work takes a number, of a block of text or of a shard, and what it is given under that number.
Work = Callable[[int, Iterable[Any]], Item]
Addressed = Iterable[tuple[int, Any]]  # messages, each after the number of its shard
Named = Iterable[tuple[str, Lines]]  # lines, each after the name of their model

_SMALLEST_WAVE = 32
_BLOCKS_IN_PART = 64


@dataclass(frozen=True, slots=True)
class Spilled:
    """Where an item lies in a spill file."""

    file: str
    offset: int

    @staticmethod
    def write(item: object, folder: Path) -> Spilled:
        # A file for each thread, so that a killed task leaves only bytes that nothing points at.
        path = folder / f"{os.getpid()}-{threading.get_ident()}"
        with writing_to(Location(str(folder)), "--work"), path.open("ab") as file:
            spilled = Spilled(str(path), file.tell())
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
        return spilled

    def read(self) -> Any:
        with Path(self.file).open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


@dataclass(frozen=True)
class SpilledLines:
    model: str
    order: int
    count: int
    lines: Spilled

    @staticmethod
    def write(blocks: Named, folder: Path) -> list[SpilledLines]:
        return [SpilledLines(name, own.order, own.count, Spilled.write(own, folder)) for name, own in blocks]


class FileShuffle:
    """For one machine. The driver holds only the offsets of each shard's messages."""

    def __init__(self, runner: Runner, shards: int, folder: Path, text: Sequence[Spilled]) -> None:
        self._runner, self._folder, self._text = runner, folder, [[block] for block in text]
        self._messages: list[list[Spilled]] = [[] for _ in range(shards)]

    def send_from_text(self, work: Work[Addressed]) -> None:
        self._send(work, self._text)

    def send_from_shards(self, work: Work[Addressed]) -> None:
        self._send(work, self._messages)

    def results(self, work: Work[Item]) -> Iterator[Item]:
        """The result of each shard in turn."""
        return map(Spilled.read, self._run(work, self._messages, Spilled.write))

    def lines(self, work: Work[Named]) -> list[SpilledLines]:
        return list(chain.from_iterable(self._run(work, self._messages, SpilledLines.write)))

    def _send(self, work: Work[Addressed], inputs: list[list[Spilled]]) -> None:
        def spill(messages: Addressed, folder: Path) -> Addressed:
            return [(shard, Spilled.write(message, folder)) for shard, message in messages]

        for shard, message in list(chain.from_iterable(self._run(work, inputs, spill))):
            self._messages[shard].append(message)

    def _run(
        self, work: Work, inputs: list[list[Spilled]], spill: Callable[[Any, Path], Item]
    ) -> Iterator[Item]:
        folder = self._folder  # A task must not hold the runner.

        def task(numbered: tuple[int, list[Spilled]]) -> Item:
            number, given = numbered
            return spill(work(number, map(Spilled.read, given)), folder)

        return self._runner.map_batches(task, list(enumerate(inputs)))


@dataclass
class SparkShuffle:
    """The same for a cluster."""

    _spark: SparkSession
    _shards: int
    _folder: Path  # on the driver's disk
    _text: RDD
    _scratch: Location  # in a store

    def send_from_text(self, work: Work[Addressed]) -> None:
        shipped = self._spark.sparkContext.broadcast(work)
        sent = self._text.mapPartitionsWithIndex(lambda number, blocks: shipped.value(number, blocks))
        self._messages = sent.partitionBy(self._shards, int)

    def send_from_shards(self, work: Work[Addressed]) -> None:
        sent = self._run(work).flatMap(iter).partitionBy(self._shards, int)
        # Both sides of the union are partitioned alike, so the last step moves nothing.
        self._messages = self._messages.union(sent).partitionBy(self._shards, int)

    def results(self, work: Work[Item]) -> Iterator[Item]:
        return collect_in_waves(self._run(work))

    def lines(self, work: Work[Named]) -> list[SpilledLines]:
        """They reach the driver by way of the store, as one task's lines may not fit in the JVM's heap."""
        blocks = self._run(work).flatMap(lambda named: ((n, b.order, b.count, b.text) for n, b in named))
        table = self._spark.createDataFrame(blocks, "model string, order int, count int, text binary")
        table.write.option("maxRecordsPerFile", _BLOCKS_IN_PART).parquet(self._scratch.spark_uri)
        rows = (row for batch in read_parts(self._scratch) for row in batch.to_pylist())
        return SpilledLines.write(((row.pop("model"), Lines(**row)) for row in rows), self._folder)

    def _run(self, work: Work[Item]) -> RDD[Item]:
        shipped = self._spark.sparkContext.broadcast(work)
        return self._messages.mapPartitionsWithIndex(
            lambda shard, received: [shipped.value(shard, [message for _, message in received])]
        )


def tasks_share_disk(spark: SparkSession) -> bool:
    master = str(spark.sparkContext.master)
    return master == "local" or master.startswith("local[")


def arrow_batches(table: DataFrame, size: int) -> RDD[pa.RecordBatch]:
    """The table's rows in batches of about this many bytes."""
    from nli_spark.spark import jvm  # It imports PySpark, which a job in one process does not need.

    return jvm.arrow_batches(table).mapPartitions(lambda batches: resized(batches, size))


def resized(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about this many bytes, or of one row where that is larger."""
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


def collect_in_waves(results: RDD[Item]) -> Iterator[Item]:
    """Collect a few partitions at a time, so that the driver can merge them before the next ones come."""
    context, partitions = results.context, range(results.getNumPartitions())
    size = max(_SMALLEST_WAVE, 2 * context.defaultParallelism)
    for start in partitions[::size]:
        yield from context.runJob(results, iter, list(partitions[start : start + size]))


def fold(items: Iterable[Item], merge: Callable[[list[Item]], Item], at_once: int = 32) -> list[Item]:
    """A list of all the items merged into one, or an empty list. Only a few are held at a time."""
    remaining, merged = iter(items), list[Item]()
    while more := list(islice(remaining, at_once)):
        merged = [merge(merged + more)]
    return merged
