"""The way to Spark: a step is a plain function of a batch, called in this process or as Spark tasks.

A few steps have no batch form, such as the shuffles of `lm`. They take the session from `Runner.spark`.
"""

from __future__ import annotations

import os
import pickle
import re
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nli_spark.errors import SetupError
from nli_spark.progress import log
from nli_spark.settings import SparkSettings
from nli_spark.spark.session import IS_SUBMITTED
from nli_spark.storage.location import Location
from nli_spark.storage.parts import batches_in, part_files, read_parts, write_parts

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD
    from pyspark.sql import SparkSession

Result = TypeVar("Result")
Other = TypeVar("Other")

# About how much text one machine gets through in a whole job. It turns an input's size into seconds.
BYTES_A_SECOND = 2_500_000
_TASKS_OF_A_CORE = 4
# Part of every step holds Python's lock, so more threads would only wait.
_THREADS = min(os.cpu_count() or 1, 4)
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_CONNECT_LIMIT = "spark.connect.grpc.maxInboundMessageSize"
_BYTES_OF_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
# One object for each role, so that a long-lived worker does not keep every model that it ever saw.
_loaded_by_role: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Shards:
    """Data that stays where it was made, for a solver's passes. Spark makes a lost shard again."""

    kept: list[Any] | RDD[Any]
    session: Callable[[], SparkSession]  # Asking for it names Spark's next jobs after the running step.

    def map(self, function: Callable[[Any], Result]) -> list[Result]:
        """`function` of each shard, in any order."""
        if isinstance(self.kept, list):
            return list(_in_threads(function, self.kept))
        return self.kept.map(function).collect()

    def sum(self, function: Callable[[Any], Result]) -> Result:
        """The sum of those. On Spark it adds up in a tree, so that the driver gets only a few terms."""
        if isinstance(self.kept, list):
            return reduce(iadd, _in_threads(function, self.kept))
        shared = self.session().sparkContext.broadcast(function)
        total = self.kept.map(lambda shard: shared.value(shard)).treeReduce(iadd)
        shared.destroy()  # Else every pass's arrays would stay on the heap until it is full.
        return total


class Runner:
    """Where a job's steps run. Whoever uses spark-submit, or names a master, has asked for Spark."""

    def __init__(self, session: Callable[[], SparkSession], settings: SparkSettings) -> None:
        self.session = session  # starts Spark when it is first called
        self._min_seconds = settings.min_seconds
        self._is_asked_for = IS_SUBMITTED or settings.master is not None or settings.min_seconds == 0
        self.on_spark = self._is_asked_for
        self._announced: bool | None = None

    @property
    def spark(self) -> SparkSession:
        return self.session()

    @property
    def cores(self) -> int:
        """How many steps run at once."""
        return self.spark.sparkContext.defaultParallelism if self.on_spark else _THREADS

    def choose(self, input_bytes: int, bytes_a_second: float = BYTES_A_SECOND) -> None:
        """Decide by the input's size, unless Spark was asked for, and say which way the job takes."""
        self.on_spark = self.on_spark or input_bytes / bytes_a_second >= self._min_seconds
        if self._announced == self.on_spark:
            return
        self._announced = self.on_spark
        if self._is_asked_for:
            log.info("Running on Spark, as asked.")
        elif self.on_spark:
            log.info("Running on Spark, as the input has %.0f MB.", input_bytes / 1e6)
        else:
            log.info("Running in this process, as the input is small. --master would run it on Spark.")

    def map_batches(
        self, function: Callable[[Any], Result], batches: Location | Iterable[Any]
    ) -> Iterator[Result]:
        """`function` of each batch, in their order. The results come to the driver, so keep them small.

        `batches` is a folder of Parquet parts, which tasks read for themselves, or a list of anything.
        `function` and what it holds, such as a model, is sent to each worker once.
        """
        if not self.on_spark:
            return _in_threads(function, read_parts(batches) if isinstance(batches, Location) else batches)
        listed = part_files(batches) if isinstance(batches, Location) else list(batches)
        if not listed:
            return iter([])
        shipped = ship(self.spark, "step", function)
        if isinstance(batches, Location):
            by_part = self._parts(batches).mapValues(lambda part: list(map(shipped(), batches_in(part))))
            return (result for _, results in sorted(by_part.collect()) for result in results)
        tasks = self.spark.sparkContext.parallelize(listed, min(len(listed), _TASKS_OF_A_CORE * self.cores))
        return iter(tasks.map(lambda batch: shipped()(batch)).collect())

    def map_whole(
        self,
        function: Callable[[pa.Table, Any], Result],
        folder: Location,
        columns: list[str],
        tasks: Sequence[Any],
    ) -> list[Result]:
        """`function(table, task)` for each task, where the table has these columns of a whole folder."""
        if not self.on_spark:
            return list(_in_threads(partial(function, _joined(columns, read_parts(folder))), tasks))
        shipped = ship(self.spark, "step", lambda pair: function(*pair))
        in_order = self._parts(folder).coalesce(1).glom().flatMap(sorted).values().flatMap(batches_in)
        table = in_order.mapPartitions(lambda batches: [_joined(columns, batches)])
        pairs = table.cartesian(self.spark.sparkContext.parallelize(tasks, len(tasks)))
        return pairs.map(lambda pair: shipped()(pair)).collect()

    def map_table(
        self,
        function: Callable[[pa.RecordBatch], pa.RecordBatch],
        source: Location,
        target: Location,
        schema: pa.Schema,
    ) -> None:
        """Write `function` of each batch of one folder of Parquet parts to another folder, in any order."""
        if not self.on_spark:
            write_parts(self.map_batches(function, source), target)
            return
        from nli_spark.spark.jvm import from_arrow_schema

        shipped = ship(self.spark, "step", function)
        table = self.spark.read.parquet(source.spark_glob)
        mapped = table.mapInArrow(lambda batches: map(shipped(), batches), from_arrow_schema(schema))
        mapped.write.parquet(target.spark_uri)

    @contextmanager
    def shuffled(
        self,
        folder: Location,
        cut: Callable[[Any], Sequence[Any]],
        join: Callable[[list[Any]], Any],
        count: int,
    ) -> Iterator[Shards]:
        """`cut` divides each batch into `count` pieces. `join` makes the nth shard of all the nth pieces."""
        if not self.on_spark:
            pieces = [list(own) for own in zip(*self.map_batches(cut, folder), strict=True)]
            yield Shards(list(_in_threads(join, (pieces.pop(0) for _ in range(count)))), self.session)
            return
        from pyspark import StorageLevel

        shipped = ship(self.spark, "step", cut)
        batches = self._parts(folder).values().flatMap(batches_in)
        numbered = batches.flatMap(lambda batch: enumerate(shipped()(batch))).partitionBy(count, int)
        kept = numbered.values().glom().map(join).persist(StorageLevel.DISK_ONLY)
        try:
            # One task for each core, as each task's result is as large as the sum.
            yield Shards(kept.coalesce(self.cores), self.session)
        finally:
            kept.unpersist()

    def _parts(self, folder: Location) -> RDD[tuple[str, bytes]]:
        """The path and the content of each Parquet part."""
        files = self.spark.read.format("binaryFile").option("pathGlobFilter", "part-*")
        return files.load(folder.spark_glob).rdd.map(lambda file: (file.path, bytes(file.content)))


def ship(spark: SparkSession, role: str, content: Result) -> Callable[[], Result]:
    """A function for a task to call, which gives it `content`. Each worker unpickles that only once."""
    from pyspark import cloudpickle

    from nli_spark.spark import jvm

    identity = uuid.uuid4().hex
    pickled = cloudpickle.dumps(content)
    if jvm.is_connect(spark):
        _require_one_message(len(pickled), spark.conf.get(_CONNECT_LIMIT, None))
        return lambda: _loaded(role, identity, lambda: pickled)
    broadcast = spark.sparkContext.broadcast(pickled)
    return lambda: _loaded(role, identity, lambda: broadcast.value)


def _loaded(role: str, identity: str, pickled: Callable[[], bytes]) -> Any:
    loaded = _loaded_by_role.setdefault(role, {})
    if identity not in loaded:
        loaded.clear()
        loaded[identity] = pickle.loads(pickled())
    return loaded[identity]


def _require_one_message(size: int, server_limit: str | None) -> None:
    """Spark Connect has no broadcast, so the content travels inside the query."""
    number, unit = re.findall(r"(\d+)([kmg]?)", (server_limit or "128m").lower())[0]
    limit = int(number) * _BYTES_OF_UNIT[unit]
    if size > limit:
        raise SetupError(
            f"The model takes {size / 2**20:,.1f} MB, and a message to this Spark Connect server at most "
            f"{limit / 2**20:,.1f} MB. Use a classic Spark session, or the predict job."
        )


def _joined(columns: list[str], batches: Iterable[pa.RecordBatch]) -> pa.Table:
    import pyarrow as pa  # Not at the top, which --help has to wait for.

    return pa.Table.from_batches(batch.select(columns) for batch in batches)


def _in_threads(function: Callable[[Any], Result], batches: Iterable[Any]) -> Iterator[Result]:
    """Only a few batches are in memory at a time, where `ThreadPoolExecutor.map` would read them all."""
    with ThreadPoolExecutor(_THREADS) as threads:
        started: deque[Future[Result]] = deque()
        for batch in batches:
            started.append(threads.submit(function, batch))
            if len(started) > _THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def run_together(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    """The results of both steps. A failure of either is raised at once, with no wait for the other."""
    futures: tuple[Future[Result], Future[Other]] = Future(), Future()

    def run(step: Callable[[], Any], future: Future[Any]) -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    # Not a ThreadPoolExecutor, whose threads a failed or interrupted job would wait for at its exit.
    for step, future in zip((first, second), futures, strict=True):
        threading.Thread(target=run, args=(step, future), daemon=True).start()
    for future in as_completed(futures):
        future.result()
    return futures[0].result(), futures[1].result()


def machine_memory() -> int:
    """In bytes. In a container, it is the container's limit."""
    limits = [file.read_text().strip() for file in _CONTAINER_LIMITS if file.exists()]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])
