"""The windows of some models, dealt out to their shards by Spark. Several jobs read the one shuffle."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark import RDD, Broadcast, SparkContext

from nli_spark.lm.shard import Parcel, Plan, Shard, deal
from nli_spark.lm.shelf import Shelf, Ticket, fetch
from nli_spark.lm.vocabulary import Sentences
from nli_spark.progress import progress

Addressed = tuple[int, Parcel | Ticket[Parcel]]  # to a partition


class TaskCounter:
    """The progress of a step whose tasks are in several Spark jobs."""

    def __init__(self, context: SparkContext) -> None:
        self._done = context.accumulator(0)

    def add(self) -> None:
        """A task calls it as it ends."""
        self._done.add(1)

    def step(self, title: str, tasks: int) -> AbstractContextManager[None]:
        before = self._done.value
        return progress(title, lambda: (self._done.value - before) / max(tasks, 1))


@dataclass(frozen=True)
class Sharded:
    """A model that is built in shards, as the tasks know it."""

    name: str
    partitions: range
    plan: Broadcast[Plan]


@dataclass(frozen=True)
class Shuffle:
    parcels: "RDD[Addressed]"
    models: list[Sharded]
    shelf: Shelf
    tasks: TaskCounter

    @classmethod
    def of(
        cls,
        texts: "RDD[tuple[str, Sentences | Ticket[Sentences]]]",
        models: list[Sharded],
        shelf: Shelf,
        tasks: TaskCounter,
    ) -> Self:
        by_name = {model.name: model for model in models}

        def deal_partition(
            index: int, blocks: Iterable[tuple[str, Sentences | Ticket[Sentences]]]
        ) -> Iterator[Addressed]:
            for name, held in blocks:
                if model := by_name.get(name):
                    # A task that runs again must send the same counts the same way, whatever its rows' order.
                    spare_shard = index % len(model.partitions)
                    for shard, parcel in deal(fetch(held), model.plan.value, spare_shard):
                        yield model.partitions[shard], shelf.put(parcel)
            tasks.add()

        parcels = texts.mapPartitionsWithIndex(deal_partition).partitionBy(models[-1].partitions.stop, int)
        return cls(parcels, models, shelf, tasks)

    @property
    def shards(self) -> int:
        return self.models[-1].partitions.stop

    def for_each_shard(
        self, work: Callable[[Sharded, int, Shard], Iterable], only: list[Sharded] | None = None
    ) -> RDD:
        """`work` is given a model, the number of one of its shards, and that shard."""
        models, tasks = only or self.models, self.tasks

        def run(index: int, received: Iterable[Addressed]) -> Iterator:
            held: list[Any] = [parcel for _, parcel in received]
            for model in models:
                if index in model.partitions:
                    shard = Shard(model.plan.value, list(map(fetch, held)))
                    yield from work(model, index - model.partitions.start, shard)
            tasks.add()

        return self.parcels.mapPartitionsWithIndex(run)

    def with_more(self, more: "RDD[Addressed]") -> Self:
        # Both sides of the union are partitioned alike, so the last step moves nothing.
        joined = self.parcels.union(more.partitionBy(self.shards, int))
        return replace(self, parcels=joined.partitionBy(self.shards, int))
