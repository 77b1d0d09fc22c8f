"""How blocks of arrays get from one task to another.

A task works on one *pile* of items of one model. At first the piles are the blocks of its text. Once items
have been sent, each pile is all that one shard has received.

On one machine the piles are in spill files, and the tasks are the runner's. Only a cluster uses Spark's own
shuffle: its way between two Python processes leads through the JVM, and takes longer than the counting does.
It works on RDDs because it must choose each block's partition, and read one shuffle in several jobs.
"""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyarrow as pa

from nli_spark.spark.runner import Runner, ship
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to
from nli_spark.storage.parts import read_parts

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame, SparkSession

Item = TypeVar("Item")
Labelled = Iterable[tuple[Any, Any]]  # items, each after its label
Work = Callable[[str, Iterable[Any]], Labelled]  # It takes a model's name and one of its piles.
Address = tuple[str, Any]  # a model's name and a label, such as the number of a shard

_SMALLEST_WAVE = 32
_BLOCKS_IN_PART = 64


class Spilled(NamedTuple):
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


class FileShuffle:
    """For one machine. The driver holds only the items' offsets."""

    def __init__(
        self, runner: Runner, shards: list[Address], folder: Path, text: list[tuple[str, Spilled]]
    ) -> None:
        self._runner, self._folder = runner, folder
        self._received: dict[Address, list[Spilled]] = {shard: [] for shard in shards}
        self._piles = [(name, [block]) for name, block in text]

    def send(self, work: Work) -> None:
        """Add each item of `work` to the shard that its label names."""
        for shard, item in self.spilled(work):
            self._received[shard].append(item)
        self._piles = [(name, items) for (name, _), items in self._received.items()]

    def results(self, work: Work) -> Iterator[tuple[Address, Any]]:
        """The items of `work`, pile by pile."""
        return ((address, item.read()) for address, item in self.spilled(work))

    def spilled(self, work: Work) -> list[tuple[Address, Spilled]]:
        """The same, left on the driver's disk."""
        folder = self._folder  # A task must not hold the runner.

        def task(pile: tuple[str, list[Spilled]]) -> list[tuple[Address, Spilled]]:
            name, items = pile
            found = work(name, map(Spilled.read, items))
            return [((name, label), Spilled.write(item, folder)) for label, item in found]

        return list(chain.from_iterable(self._runner.map_batches(task, self._piles)))


class SparkShuffle:
    """The same for a cluster. A pile is a run of items with one address, and a shard's is a partition."""

    def __init__(
        self, spark: SparkSession, shards: list[Address], folder: Path, text: RDD, in_store: Location
    ) -> None:
        self._spark, self._folder, self._in_store = spark, folder, in_store
        self._partitioning = len(shards), {shard: number for number, shard in enumerate(shards)}.__getitem__
        self._piles = text.map(lambda named: ((named[0], "text"), named[1]))

    def send(self, work: Work) -> None:
        sent = self._run(work).partitionBy(*self._partitioning)
        # Both sides of the union are partitioned alike, so the last step moves nothing.
        held = self._piles.union(sent) if self._piles.partitioner else sent
        self._piles = held.partitionBy(*self._partitioning)

    def results(self, work: Work) -> Iterator[tuple[Address, Any]]:
        return _collect_in_waves(self._run(work))

    def spilled(self, work: Work) -> list[tuple[Address, Spilled]]:
        """Only of bytes, labelled with numbers. They pass through the store, as the JVM's heap is small."""
        rows = self._run(work).map(lambda addressed: (*addressed[0], addressed[1]))
        table = self._spark.createDataFrame(rows, "name string, label array<long>, item binary")
        table.write.option("maxRecordsPerFile", _BLOCKS_IN_PART).parquet(self._in_store.spark_uri)
        stored = (row.values() for batch in read_parts(self._in_store) for row in batch.to_pylist())
        return [((name, label), Spilled.write(item, self._folder)) for name, label, item in stored]

    def _run(self, work: Work) -> RDD[tuple[Address, Any]]:
        shipped = ship(self._spark, "step", work)

        def task(partition: Iterable[tuple[Address, Any]]) -> Iterator[tuple[Address, Any]]:
            for (name, _), pile in groupby(partition, itemgetter(0)):
                for label, item in shipped()(name, map(itemgetter(1), pile)):
                    yield (name, label), item

        return self._piles.mapPartitions(task)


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


def fold(items: Iterable[Item], merge: Callable[[list[Item]], Item], at_once: int = 32) -> list[Item]:
    """A list of all the items merged into one, or an empty list. Only a few are held at a time."""
    remaining, merged = iter(items), list[Item]()
    while more := list(islice(remaining, at_once)):
        merged = [merge(merged + more)]
    return merged


def fold_on_spark(items: RDD[Item], merge: Callable[[list[Item]], Item], at_once: int = 32) -> list[Item]:
    """The same, first in each task and then on the driver."""
    return fold(_collect_in_waves(items.mapPartitions(lambda own: fold(own, merge, at_once))), merge, at_once)


def _collect_in_waves(results: RDD[Item]) -> Iterator[Item]:
    """Collect a few partitions at a time, so that the driver can merge them before the next ones come."""
    context, partitions = results.context, range(results.getNumPartitions())
    size = max(_SMALLEST_WAVE, 2 * context.defaultParallelism)
    for start in partitions[::size]:
        yield from context.runJob(results, iter, list(partitions[start : start + size]))
