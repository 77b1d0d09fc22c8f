"""Estimation on Spark: any number of models from one table, in three jobs and one shuffle.

    text --survey--> vocabulary, sample --> plan                                       on the driver
    text --deal----> windows ==shuffle==> shard 1 .. n --census--> trunk, discounts    on the driver
                                          shard 1 .. n --lines---> the ARPA file

A small model is estimated on the driver straight after the survey.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession

from nli_spark.corpus.reach import tasks_share_disk
from nli_spark.errors import InputError
from nli_spark.lm.assembly import write_models
from nli_spark.lm.batches import arrow_batches, collect_in_waves, fold, resized
from nli_spark.lm.local import estimate_file
from nli_spark.lm.routing import Router
from nli_spark.lm.shard import Census, Plan
from nli_spark.lm.shelf import Shelf, Ticket, fetch
from nli_spark.lm.shuffle import Sharded, Shuffle, TaskCounter
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.survey import Survey
from nli_spark.lm.trunk import estimate_trunk
from nli_spark.lm.vocabulary import Sentences, Vocabulary
from nli_spark.progress import log
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location

Streams = Callable[[pa.RecordBatch], Mapping[str, pa.Array]]
Counted = dict[str, list[int]]  # each model's number of n-grams of each order

_SAMPLE_PER_SHARD = 1000
_BATCH_BYTES = 16 << 20
_TALLY_BEFORE_COMPACTING = 8_000_000


@dataclass(frozen=True)
class Sizes:
    """In positions: symbols and sentence ends. They change how a model is built, and never the model."""

    in_process: int = 2_000_000  # the most for one model on the driver
    all_in_process: int = 16_000_000
    smallest_shard: int = 1_500_000
    largest_shard: int = 4_000_000
    many_shards: int = 256  # past this many, shards grow instead, which keeps the trunk small

    def shards(self, positions: int) -> int:
        size = min(max(positions / self.many_shards, self.smallest_shard), self.largest_shard)
        return math.ceil(positions / size)


def estimate(
    table: DataFrame,
    streams: Streams,
    specs: Mapping[str, ModelSpec],
    targets: Mapping[str, Location],
    scratch: Location,
    sizes: Sizes = Sizes(),
) -> Counted:
    """Write an ARPA file for each name in `specs`, and return its number of n-grams of each order.

    `streams` gives a batch's sentences by those names, each as a list<string> array of escaped symbols.
    It may leave out a name that has none in the batch. A cluster reads the table twice, and it must not
    change between. A target that ends in .gz is gzipped. Executors must reach `scratch`, which is left as
    it was found.
    """

    def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, Sentences]]:
        for batch in resized(batches, _BATCH_BYTES):
            for name, sentences in streams(batch).items():
                if name in specs and len(sentences):
                    yield name, Sentences.encode(sentences)

    texts = arrow_batches(table).mapPartitions(encode)
    return estimate_encoded(table.sparkSession, texts, specs, targets, scratch, sizes)


def estimate_encoded(
    spark: SparkSession,
    texts: "RDD[tuple[str, Sentences]]",
    specs: Mapping[str, ModelSpec],
    targets: Mapping[str, Location],
    scratch: Location,
    sizes: Sizes = Sizes(),
) -> Counted:
    """The same, from blocks of sentences that each name their model."""
    context, counted, models = spark.sparkContext, Counted(), list[Sharded]()
    with ExitStack() as cleanup:
        shelf, tasks = _new_shelf(spark, scratch, cleanup), TaskCounter(context)
        surveys = _survey(texts, specs, sizes, shelf, tasks)
        for name, spec in specs.items():
            survey = surveys[name]
            if survey.sentences and survey.positions <= _small(specs, sizes):
                counted[name] = estimate_file(name, list(map(fetch, survey.sentences)), spec, targets[name])
            else:
                plan = _plan(survey, spec, sizes)
                start = models[-1].partitions.stop if models else 0
                models.append(
                    Sharded(name, range(start, start + plan.router.shards), context.broadcast(plan))
                )
                cleanup.callback(models[-1].plan.destroy)
        if not models:
            return counted

        dealt: RDD = _shelved(spark, surveys, models) if shelf.folder else texts
        shuffle, trunks = Shuffle.of(dealt, models, shelf, tasks), []
        with tasks.step("Counting n-grams", dealt.getNumPartitions() + shuffle.shards):
            for model, census in _censuses(shuffle):
                _check(model.name, census, surveys[model.name])
                plan = model.plan.value
                trunk, lines = estimate_trunk(
                    census.tally, plan.vocabulary, plan.spec, census.counts_of_counts
                )
                trunk.report_fallback(model.name)
                trunks.append((trunk, lines, census.extents))
        return counted | write_models(spark, shuffle, trunks, targets, scratch)


def _new_shelf(spark: SparkSession, scratch: Location, cleanup: ExitStack) -> Shelf:
    if not tasks_share_disk(spark):
        return Shelf(None)
    if not scratch.is_local:
        scratch = Location.parse(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nli-spark-")))
    folder = scratch / f"shelf-{new_run_id()}"
    Path(folder.uri).mkdir(mode=0o700, parents=True)
    cleanup.callback(folder.delete)
    return Shelf(folder)


def _small(specs: Mapping[str, ModelSpec], sizes: Sizes) -> float:
    return min(sizes.in_process, sizes.all_in_process / max(len(specs), 1))


def _survey(
    texts: "RDD[tuple[str, Sentences]]",
    specs: Mapping[str, ModelSpec],
    sizes: Sizes,
    shelf: Shelf,
    tasks: TaskCounter,
) -> dict[str, Survey]:
    keep_up_to = math.inf if shelf.folder else _small(specs, sizes)
    keep_of_a_part = keep_up_to / max(texts.getNumPartitions(), 1)
    share = _SAMPLE_PER_SHARD / sizes.smallest_shard

    def merge(found: list[dict[str, Survey]], limit: float) -> dict[str, Survey]:
        by_name = {name: [part[name] for part in found if name in part] for name in specs}
        return {name: Survey.merge(parts, limit) for name, parts in by_name.items() if parts}

    def survey_partition(blocks: Iterable[tuple[str, Sentences]]) -> Iterator:
        found = ({name: Survey.of(sentences, specs[name].order, share, shelf)} for name, sentences in blocks)
        yield from map(shelf.put, fold(found, lambda some: merge(some, keep_of_a_part)))
        tasks.add()

    surveys: dict[str, Survey] = {}
    with tasks.step("Counting words", texts.getNumPartitions()):
        for wave in collect_in_waves(texts.mapPartitions(survey_partition)):
            surveys = merge([surveys, *map(fetch, wave)], keep_up_to)
    if missing := [name for name in specs if name not in surveys]:
        raise InputError(
            f"There is no sentence to estimate a model from, for {missing[0]}. Give it some text."
        )
    return surveys


def _plan(survey: Survey, spec: ModelSpec, sizes: Sizes) -> Plan:
    vocabulary = Vocabulary.of(survey.frequencies, spec.vocabulary)
    sample = survey.sampled_windows(vocabulary, spec.order)
    return Plan(spec, vocabulary, Router.plan(sample, sizes.shards(survey.positions)))


def _shelved(
    spark: SparkSession, surveys: Mapping[str, Survey], models: list[Sharded]
) -> "RDD[tuple[str, Sentences | Ticket[Sentences]]]":
    """The sentences as the survey left them, which spares a second reading of the text."""
    blocks = [(model.name, held) for model in models for held in surveys[model.name].sentences or ()]
    context = spark.sparkContext
    return context.parallelize(
        blocks, min(len(blocks), max(4 * context.defaultParallelism, len(blocks) // 8))
    )


def _censuses(shuffle: Shuffle) -> Iterator[tuple[Sharded, Census]]:
    """Each model's census, as soon as all its shards have reported."""
    shelf, models = shuffle.shelf, shuffle.models
    results = shuffle.for_each_shard(lambda model, number, shard: [shelf.put(shard.census())])
    arrived = (fetch(held) for wave in collect_in_waves(results) for held in wave)
    for model in models:
        parts: list[Census] = []
        for _ in model.partitions:
            if sum(len(part.tally.occurrences) for part in parts[1:]) > _TALLY_BEFORE_COMPACTING:
                parts = [Census.join(parts).compacted(len(model.plan.value.vocabulary))]
            parts.append(next(arrived))
        yield model, Census.join(parts)


def _check(name: str, census: Census, survey: Survey) -> None:
    counted = int(census.tally.occurrences.sum())
    if counted != survey.positions:
        raise InputError(
            f"The text for {name} changed while it was read: it had {survey.positions:,} symbols, and then "
            f"{counted:,}. Run the job again once nothing writes to it."
        )
    sizes = census.extents[..., 0].sum(axis=1)
    if len(sizes) > 1 and sizes.any():
        largest = sizes.max() / sizes.mean()
        log.info(
            "%s: %s symbols in %d shards, the largest %.2f times the mean",
            name,
            f"{counted:,}",
            len(sizes),
            largest,
        )
