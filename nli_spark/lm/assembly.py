"""The last job of an estimate: each shard works out its lines, and they become one file for each model.

On one machine the tasks write into that file. On a cluster, and for gzip, they write parts for the driver.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from pyspark import Broadcast
from pyspark.sql import SparkSession

from nli_spark.lm import parts
from nli_spark.lm.arpa import Lines
from nli_spark.lm.batches import collect_in_waves
from nli_spark.lm.counts import Integers
from nli_spark.lm.in_place import Place, lay_out
from nli_spark.lm.shard import Shard
from nli_spark.lm.shelf import fetch
from nli_spark.lm.shuffle import Addressed, Sharded, Shuffle
from nli_spark.lm.trunk import Trunk
from nli_spark.spark.jvm import bytes_table
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to


@dataclass(frozen=True)
class _Model:
    trunk: Broadcast[Trunk]
    target: Location
    extents: Integers  # of the trunk and then of each shard: orders x (lines, bytes)

    @property
    def counts(self) -> list[int]:
        return self.extents[..., 0].sum(axis=0).tolist()


def write_models(
    spark: SparkSession,
    shuffle: Shuffle,
    estimated: Sequence[tuple[Trunk, Iterator[Lines], Integers]],
    targets: Mapping[str, Location],
    scratch: Location,
) -> dict[str, list[int]]:
    """`estimated` has each model's trunk, the trunk's lines, and its shards' extents."""
    with ExitStack() as cleanup:
        models, trunk_lines = {}, {}
        for sharded, (trunk, lines, extents) in zip(shuffle.models, estimated, strict=True):
            shipped = spark.sparkContext.broadcast(trunk)
            cleanup.callback(shipped.destroy)
            models[sharded.name] = _Model(
                shipped, targets[sharded.name], np.concatenate([[trunk.extent], extents])
            )
            trunk_lines[sharded.name] = lines
        senders = [model for model in shuffle.models if model.plan.value.sends_weights]
        with shuffle.tasks.step("Writing n-grams", shuffle.shards * (2 if senders else 1)):
            if senders:
                shuffle = _with_weights(shuffle, senders, models)
            if shuffle.shelf.folder and not any(parts.is_gzipped(model.target) for model in models.values()):
                _write_in_place(shuffle, models, trunk_lines)
            else:
                _write_in_parts(spark, shuffle, models, trunk_lines, scratch / f"parts-{new_run_id()}")
    return {name: model.counts for name, model in models.items()}


def _with_weights(shuffle: Shuffle, senders: list[Sharded], models: dict[str, _Model]) -> Shuffle:
    shelf = shuffle.shelf

    def send(model: Sharded, _: int, shard: Shard) -> Iterator[Addressed]:
        for receiver, weights in shard.weights_to_send(models[model.name].trunk.value):
            yield model.partitions[receiver], shelf.put(weights)

    return shuffle.with_more(shuffle.for_each_shard(send, senders))


def _write_in_place(
    shuffle: Shuffle, models: dict[str, _Model], trunk_lines: dict[str, Iterator[Lines]]
) -> None:
    shelf = shuffle.shelf
    places: dict[str, list[Place]] = {}

    def write(model: Sharded, number: int, shard: Shard) -> Iterator:
        place, of_trunk = places[model.name][1 + number], []
        for lines, is_own in shard.lines(models[model.name].trunk.value):
            if is_own:
                place.write([lines])
            else:
                of_trunk.append(lines)
        place.check_full()
        yield model.name, shelf.put(of_trunk)

    with ExitStack() as files:
        for name, model in models.items():
            files.enter_context(writing_to(model.target))
            places[name] = lay_out(files.enter_context(model.target.writing()), model.target, model.extents)
        for name, held in chain.from_iterable(collect_in_waves(shuffle.for_each_shard(write))):
            places[name][0].write(fetch(held))
        for name, (of_trunk, *_) in places.items():
            of_trunk.write(trunk_lines[name])
            of_trunk.check_full()


def _write_in_parts(
    spark: SparkSession,
    shuffle: Shuffle,
    models: dict[str, _Model],
    trunk_lines: dict[str, Iterator[Lines]],
    folder: Location,
) -> None:
    numbers = {name: number for number, name in enumerate(models)}

    def framed(name: str, lines: Lines) -> bytes:
        return parts.framed(numbers[name], lines, models[name].target)

    def write(model: Sharded, _: int, shard: Shard) -> Iterator[bytes]:
        return (framed(model.name, lines) for lines, _ in shard.lines(models[model.name].trunk.value))

    with ExitStack() as cleanup:
        own = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nli-spark-"))) / "trunks"
        parts.write_part(own, (framed(name, lines) for name in models for lines in trunk_lines[name]))
        cleanup.callback(folder.delete)
        table = bytes_table(spark, shuffle.for_each_shard(write))
        # The cast leaves the bytes alone, and the text writer adds nothing but a line end to each block.
        table.select(table["value"].cast("string")).write.text(folder.spark_uri, compression="none")
        files = [own, *sorted(cleanup.enter_context(folder.reading()).glob("part-*"))]
        blocks = sorted(chain.from_iterable(map(parts.list_blocks, files)), key=lambda block: block.order)
        for name, model in models.items():
            pieces = ((block.order, block.read()) for block in blocks if block.model == numbers[name])
            parts.write_model(model.counts, pieces, model.target)
