"""Estimation on Spark: any number of models from one table, in two passes over it and one shuffle.

1. Survey the text. A small model is then estimated on the driver, and takes no further job.
2. Deal the windows out to shards, and take each shard's census. The driver estimates the trunk from those.
3. Read the same shuffle again, and write each shard's lines. The driver joins them.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyspark import RDD, Broadcast
from pyspark.sql import DataFrame, SparkSession

from nli_spark.lm import parts
from nli_spark.lm.arpa import Lines
from nli_spark.lm.batches import arrow_batches, bytes_table, collect_in_waves, fold
from nli_spark.lm.local import estimate_in_process
from nli_spark.lm.routing import Router
from nli_spark.lm.shard import Census, Parcel, Plan, Shard, deal
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.survey import Survey
from nli_spark.lm.trunk import Trunk, estimate_trunk
from nli_spark.lm.vocabulary import Sentences, Vocabulary
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.fingerprints import new_run_id
from nli_spark.runtime.progress import log, progress
from nli_spark.runtime.storage import Location

Streams = Callable[[pa.RecordBatch], Mapping[str, pa.Array]]

_SAMPLE_PER_SHARD = 1000


@dataclass(frozen=True)
class Sizes:
    """In positions: symbols and sentence ends. They change how a model is built, and never the model."""

    in_process: int = 2_000_000  # the most for one model on the driver
    all_in_process: int = 16_000_000
    smallest_shard: int = 750_000
    largest_shard: int = 4_000_000
    many_shards: int = 256  # past this many, shards grow instead, which keeps the trunk small

    def shards(self, positions: int) -> int:
        size = min(max(positions / self.many_shards, self.smallest_shard), self.largest_shard)
        return math.ceil(positions / size)


@dataclass(frozen=True)
class _Sharded:
    """A model that is built in shards, as the tasks know it."""

    name: str
    partitions: range
    plan: Broadcast[Plan]


def estimate(
    table: DataFrame,
    streams: Streams,
    specs: Mapping[str, ModelSpec],
    targets: Mapping[str, Location],
    scratch: Location,
    sizes: Sizes = Sizes(),
) -> Mapping[str, list[int]]:
    """Write an ARPA file for each name in `specs`, and return its number of n-grams of each order.

    `streams` gives a batch's sentences by those names, each as a list<string> array of escaped symbols.
    It may leave out a name that has none in the batch. The table is read twice, and must not change between.
    A target that ends in .gz is gzipped. Executors must reach `scratch`, which is left as it was found.
    """
    spark, batches, numbers = table.sparkSession, arrow_batches(table), {n: i for i, n in enumerate(specs)}
    surveys = _survey(batches, streams, specs, sizes)

    def framed(name: str, lines: Lines) -> bytes:
        return parts.framed(numbers[name], lines, targets[name])

    with ExitStack() as cleanup:
        own_folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nli-spark-")))

        def write_trunk(name: str, trunk: Trunk, lines: Iterable[Lines]) -> Trunk:
            if trunk.fallback_orders:
                orders = ", ".join(map(str, trunk.fallback_orders))
                log.info("%s: the counts give no discounts at order %s, so fixed ones are used", name, orders)
            parts.write_part(own_folder / f"part-{numbers[name]}", (framed(name, block) for block in lines))
            return trunk

        models: list[_Sharded] = []
        for name, spec in specs.items():
            if sentences := surveys[name].sentences:
                write_trunk(name, *estimate_in_process(sentences, spec))
            else:
                plan = _plan(surveys[name], spec, sizes)
                start = models[-1].partitions.stop if models else 0
                shipped = spark.sparkContext.broadcast(plan)
                cleanup.callback(shipped.destroy)
                models.append(_Sharded(name, range(start, start + plan.router.shards), shipped))

        folders = [own_folder]
        if models:
            parcels = _shuffled(batches.mapPartitionsWithIndex(_dealer(models, streams)), models)
            trunks = {}
            for model, census in _censuses(parcels, models):
                _check(model.name, census, surveys[model.name])
                plan = model.plan.value
                estimated = estimate_trunk(census.tally, plan.vocabulary, plan.spec, census.counts_of_counts)
                trunks[model.name] = spark.sparkContext.broadcast(write_trunk(model.name, *estimated))
                cleanup.callback(trunks[model.name].destroy)
            written = scratch / f"parts-{new_run_id()}"
            cleanup.callback(written.delete)
            _write_shards(spark, parcels, models, trunks, framed, written)
            folders.append(cleanup.enter_context(written.reading()))

        files = [file for folder in folders for file in sorted(folder.glob("part-*"))]
        blocks = list(chain.from_iterable(map(parts.list_blocks, files)))
        return {
            name: parts.join_blocks(
                [b for b in blocks if b.model == numbers[name]], spec.order, targets[name]
            )
            for name, spec in specs.items()
        }


def _survey(
    batches: "RDD[pa.RecordBatch]", streams: Streams, specs: Mapping[str, ModelSpec], sizes: Sizes
) -> dict[str, Survey]:
    small = min(sizes.in_process, sizes.all_in_process / max(len(specs), 1))
    small_part = small / max(batches.getNumPartitions(), 1)
    share = _SAMPLE_PER_SHARD / sizes.smallest_shard

    def merge(found: list[dict[str, Survey]], keep_up_to: float) -> dict[str, Survey]:
        by_name = {name: [part[name] for part in found if name in part] for name in specs}
        return {name: Survey.merge(parts, keep_up_to) for name, parts in by_name.items() if parts}

    def survey_batch(batch: pa.RecordBatch) -> dict[str, Survey]:
        return {
            name: Survey.of(Sentences.encode(sentences), specs[name].order, share)
            for name, sentences in streams(batch).items()
            if name in specs and len(sentences)
        }

    results = batches.mapPartitions(
        lambda part: fold(map(survey_batch, part), lambda s: merge(s, small_part))
    )
    surveys: dict[str, Survey] = {}
    for wave in collect_in_waves(results):
        surveys = merge([surveys, *wave], small)
    if missing := [name for name in specs if name not in surveys]:
        raise InputError(
            f"There is no sentence to estimate a model from, for {missing[0]}. Give it some text."
        )
    return surveys


def _plan(survey: Survey, spec: ModelSpec, sizes: Sizes) -> Plan:
    vocabulary = Vocabulary.of(survey.frequencies, spec.vocabulary)
    sample = survey.sampled_windows(vocabulary, spec.order)
    return Plan(spec, vocabulary, Router.plan(sample, sizes.shards(survey.positions)))


def _dealer(
    models: list[_Sharded], streams: Streams
) -> Callable[[int, Iterable[pa.RecordBatch]], Iterator[tuple[int, Parcel]]]:
    def deal_partition(index: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Parcel]]:
        for found in map(streams, batches):
            for model in models:
                if len(found.get(model.name, ())):
                    # A task that runs again must send the same counts the same way, whatever its rows' order.
                    spare_shard = index % len(model.partitions)
                    for shard, parcel in deal(
                        Sentences.encode(found[model.name]), model.plan.value, spare_shard
                    ):
                        yield model.partitions[shard], parcel

    return deal_partition


def _shuffled(parcels: "RDD[tuple[int, Parcel]]", models: list[_Sharded]) -> "RDD[tuple[int, Parcel]]":
    return parcels.partitionBy(models[-1].partitions.stop, int)


def _for_each_shard(
    parcels: "RDD[tuple[int, Parcel]]", models: list[_Sharded], work: Callable[[_Sharded, Shard], Iterable]
) -> RDD:
    def run(index: int, received: Iterable[tuple[int, Parcel]]) -> Iterator:
        own = [parcel for _, parcel in received]
        for model in models:
            if index in model.partitions:
                yield from work(model, Shard(model.plan.value, own))

    return parcels.mapPartitionsWithIndex(run)


def _censuses(
    parcels: "RDD[tuple[int, Parcel]]", models: list[_Sharded]
) -> Iterator[tuple[_Sharded, Census]]:
    """Each model's census, as soon as all its shards have reported."""
    results = _for_each_shard(parcels, models, lambda model, shard: [(model.name, shard.census())])
    pending: dict[str, list[Census]] = {model.name: [] for model in models}
    with progress(f"Counting n-grams in {models[-1].partitions.stop} shards"):
        for wave in collect_in_waves(results):
            for model in models:
                if arrived := [census for name, census in wave if name == model.name]:
                    merged = Census.merge(pending.pop(model.name) + arrived, len(model.plan.value.vocabulary))
                    if len(merged.sizes) == len(model.partitions):
                        yield model, merged
                    else:
                        pending[model.name] = [merged]


def _check(name: str, census: Census, survey: Survey) -> None:
    counted = int(census.tally.occurrences.sum())
    if counted != survey.positions:
        raise InputError(
            f"The text for {name} changed while it was read: it had {survey.positions:,} symbols, and then "
            f"{counted:,}. Run the job again once nothing writes to it."
        )
    if len(census.sizes) > 1 and any(census.sizes):
        largest = max(census.sizes) * len(census.sizes) / sum(census.sizes)
        log.info("%s: %s symbols; the largest shard is %.2f times the mean", name, f"{counted:,}", largest)


def _write_shards(
    spark: SparkSession,
    parcels: "RDD[tuple[int, Parcel]]",
    models: list[_Sharded],
    trunks: Mapping[str, Broadcast[Trunk]],
    framed: Callable[[str, Lines], bytes],
    folder: Location,
) -> None:
    def send(model: _Sharded, shard: Shard) -> Iterator[tuple[int, Parcel]]:
        for receiver, weights in shard.weights_to_send(trunks[model.name].value):
            yield model.partitions[receiver], weights

    def write(model: _Sharded, shard: Shard) -> Iterator[bytes]:
        return (framed(model.name, lines) for lines in shard.lines(trunks[model.name].value))

    if senders := [model for model in models if model.plan.value.sends_weights]:
        weights = _shuffled(_for_each_shard(parcels, senders, send), models)
        # Both sides are partitioned alike, so this moves nothing.
        parcels = _shuffled(parcels.union(weights), models)
    with progress("Writing n-grams"):
        blocks = bytes_table(spark, _for_each_shard(parcels, models, write))
        # The cast leaves the bytes alone, and the text writer adds nothing but a line end to each block.
        blocks.select(blocks["value"].cast("string")).write.text(folder.spark_uri, compression="none")
