"""Estimating models: a small one in memory, or any number of any size in shards.

The shards take three passes, however many models there are, and nothing is sorted globally:

1. Tasks count the words and sample the windows. The driver chooses each model's vocabulary and shards.
2. Tasks send the windows to their shards, which count them. The driver estimates the shared n-grams.
3. Each shard works out its lines, and the driver joins them into one file for each model.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.background.reading import in_small_tasks
from nli_spark.errors import InputError
from nli_spark.lm import shuffle as transport
from nli_spark.lm.arpa import arpa_text, write_arpa
from nli_spark.lm.counts import PartialCounts, padded_text, windows_at
from nli_spark.lm.routing import Router
from nli_spark.lm.shard import (
    Message,
    Plan,
    Shard,
    ShardCounts,
    SharedNgrams,
    choose_vocabulary,
    estimate_shared,
)
from nli_spark.lm.shuffle import Addressed, FileShuffle, Named, SparkShuffle, Spilled, SpilledLines, fold
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import FIRST_WORD_ID, Frequencies, Sentences, Vocabulary
from nli_spark.progress import log, progress
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts

# A batch's sentences for each model, by its name: encoded, or a list<string> array. The symbols are escaped.
Streams = Callable[[pa.RecordBatch], Mapping[str, Sentences | pa.Array]]

_BATCH_BYTES, _ROWS_IN_BATCH = 16 << 20, 1000
# In positions. A small shard stays in the processor's cache, and few shards share few n-grams. So shards are
# small until there are _MANY_SHARDS, and then grow up to what a task can hold. The model is the same.
SMALLEST_SHARD, _LARGEST_SHARD, _MANY_SHARDS = 500_000, 4_000_000, 128
_SAMPLE_PER_SHARD = 300


def estimate_arpa(sentences: pa.Array, spec: ModelSpec) -> bytes:
    """The ARPA file of a list<string> array of escaped symbols, estimated in memory as if all were shared."""
    encoded = Sentences.encode(sentences)
    if not encoded.positions:
        raise InputError(
            "A language model needs at least one sentence, and there is none. Give it more text."
        )
    vocabulary = choose_vocabulary(encoded.frequencies(), spec)
    windows = windows_at(*padded_text(encoded, vocabulary.ids(encoded.symbols), spec.order), spec.order)
    once = np.ones(encoded.positions, np.int64)
    counts = ShardCounts(PartialCounts(windows, once, once), np.zeros((spec.order, 4), np.int64))
    _, lines = estimate_shared(counts, vocabulary, spec)
    return arpa_text(lines, spec.order)


def estimate(
    runner: Runner,
    texts: Location | Iterable[pa.RecordBatch],
    streams: Streams,
    specs: Mapping[str, ModelSpec],
    targets: Mapping[str, Location],
    scratch: Location,
    columns: Sequence[str] | None = None,
) -> dict[str, list[int]]:
    """Write an ARPA file for each name in `specs`, and return its number of n-grams of each order.

    `texts` is a Parquet folder, of which `streams` needs these `columns`. In this process it may also be
    batches. A target that ends in .gz is gzipped. Executors must reach `scratch`, which is left as it was.
    """
    on_cluster = runner.on_spark and not transport.tasks_share_disk(runner.spark)
    batches, encode = _batches(runner, texts, columns), partial(_encode, streams, list(specs))
    with _own_folders(scratch) as (in_store, folder):
        # One machine keeps the encoded text, and a cluster reads it a second time.
        summarise = partial(_summarise, encode, specs, SMALLEST_SHARD, None if on_cluster else folder)
        with progress("Counting words"):
            if runner.on_spark:
                by_task = batches.mapPartitions(lambda own: fold(map(summarise, own), _merge_summaries))
                found = transport.collect_in_waves(by_task)
            else:
                found = runner.map_batches(summarise, batches)
            [summaries] = fold(found, _merge_summaries) or [{}]
        models = _Models.plan(specs, summaries, targets)

        shuffle: FileShuffle | SparkShuffle
        if on_cluster:
            shuffle = SparkShuffle(runner.spark, models.shards, folder, batches.flatMap(encode), in_store)
        else:
            kept = [block for summary in summaries.values() for block in summary.blocks]
            shuffle = FileShuffle(runner, models.shards, folder, kept)
        with progress("Counting n-grams"):
            lines = _count(shuffle, models, summaries, folder)
        with progress("Writing n-grams"):
            if not all(spec.method.interpolated for spec in specs.values()):
                shuffle.send_from_shards(models.weights_to_send)
            lines += shuffle.lines(models.lines)
            return {name: _join(lines, name, spec.order, targets[name]) for name, spec in specs.items()}


@dataclass(frozen=True)
class _Summary:
    """What the first pass finds in one model's text, or in a part of it."""

    positions: int
    frequencies: Frequencies
    sample: pa.Array  # the symbols of some windows, one window after another
    blocks: list[Spilled]  # on one machine, its encoded sentences


@dataclass(frozen=True)
class _Models:
    """The tasks' work in the second and third pass. The shards of all the models are numbered in a row."""

    plans: dict[str, Plan]
    first_shards: dict[str, int]
    shards: int
    targets: Mapping[str, Location]
    shared: dict[str, SharedNgrams] = field(default_factory=dict)  # filled by the second pass

    @staticmethod
    def plan(
        specs: Mapping[str, ModelSpec], summaries: dict[str, _Summary], targets: Mapping[str, Location]
    ) -> _Models:
        plans, first_shards, shards = {}, {}, 0
        for name, spec in specs.items():
            if name not in summaries:
                raise InputError(f"There is no sentence to estimate {name} from. Give it some text.")
            positions, sample = summaries[name].positions, summaries[name].sample.dictionary_encode()
            vocabulary = choose_vocabulary(summaries[name].frequencies, spec)
            windows = vocabulary.ids(sample.dictionary)[sample.indices.to_numpy()].reshape(-1, spec.order).T
            size = min(max(positions / _MANY_SHARDS, SMALLEST_SHARD), _LARGEST_SHARD)
            plans[name] = Plan(spec, vocabulary, Router.plan(windows, math.ceil(positions / size)))
            first_shards[name], shards = shards, shards + plans[name].router.shards
        return _Models(plans, first_shards, shards, targets)

    def distribute(self, number: int, blocks: Iterable[tuple[str, Sentences]]) -> Addressed:
        for name, sentences in blocks:
            # A task that runs again must send the same counts the same way, whatever its rows' order.
            relay = number % self.plans[name].router.shards
            for shard, message in self.plans[name].distribute(sentences, relay):
                yield self.first_shards[name] + shard, message

    def count(self, number: int, messages: Iterable[Message]) -> ShardCounts:
        return Shard(self.plans[self._owner(number)], list(messages)).counts()

    def weights_to_send(self, number: int, messages: Iterable[Message]) -> Addressed:
        name = self._owner(number)
        if not self.plans[name].spec.method.interpolated:
            for shard, weights in Shard(self.plans[name], list(messages)).weights_to_send(self.shared[name]):
                yield self.first_shards[name] + shard, weights

    def lines(self, number: int, messages: Iterable[Message]) -> Named:
        name = self._owner(number)
        for lines in Shard(self.plans[name], list(messages)).lines(self.shared[name]):
            yield name, lines.packed_for(self.targets[name])

    def _owner(self, shard: int) -> str:
        return [name for name, first in self.first_shards.items() if first <= shard][-1]


def _batches(
    runner: Runner, texts: Location | Iterable[pa.RecordBatch], columns: Sequence[str] | None
) -> Any:
    """Large batches of the text: an RDD of them on Spark, and otherwise an iterator."""
    if not runner.on_spark:
        local = read_parts(texts) if isinstance(texts, Location) else texts
        return transport.resized(
            (own.select(list(columns)) if columns else own for own in local), _BATCH_BYTES
        )
    assert isinstance(texts, Location), "tasks cannot read the driver's batches"
    with in_small_tasks(runner.spark, sum(entry.size for entry in texts.children()), _ROWS_IN_BATCH):
        table = runner.spark.read.parquet(texts.spark_glob).select(*columns or ["*"])
        return transport.arrow_batches(table, _BATCH_BYTES)


@contextmanager
def _own_folders(scratch: Location) -> Iterator[tuple[Location, Path]]:
    """A new folder that executors reach, and one for spill files on this machine's disk."""
    in_store = scratch / new_run_id()
    if scratch.is_local:
        scratch.make_private_folder()
    with tempfile.TemporaryDirectory(
        prefix="nli-spark-", dir=scratch.uri if scratch.is_local else None
    ) as folder:
        try:
            yield in_store, Path(folder)
        finally:
            in_store.delete()


def _encode(streams: Streams, names: list[str], batch: pa.RecordBatch) -> Iterator[tuple[str, Sentences]]:
    for name, sentences in streams(batch).items():
        encoded = sentences if isinstance(sentences, Sentences) else Sentences.encode(sentences)
        if name in names and encoded.positions:
            yield name, encoded


def _summarise(
    encode: Callable[[pa.RecordBatch], Iterator[tuple[str, Sentences]]],
    specs: Mapping[str, ModelSpec],
    shard_size: int,
    folder: Path | None,
    batch: pa.RecordBatch,
) -> dict[str, _Summary]:
    summaries = {}
    for name, sentences in encode(batch):
        own, order = Vocabulary(sentences.symbols), specs[name].order
        text, places = padded_text(sentences, np.arange(FIRST_WORD_ID, len(own), dtype=np.uint32), order)
        random = np.random.default_rng(len(places))
        ends = random.choice(places, random.binomial(len(places), min(_SAMPLE_PER_SHARD / shard_size, 1)))
        sample = own.symbols.take(windows_at(text, ends, order).T.ravel())
        blocks = [Spilled.write((name, sentences), folder)] if folder else []
        summaries[name] = _Summary(sentences.positions, sentences.frequencies(), sample, blocks)
    return summaries


def _merge_summaries(found: list[dict[str, _Summary]]) -> dict[str, _Summary]:
    merged = {}
    for name in dict.fromkeys(name for summaries in found for name in summaries):
        parts = [summaries[name] for summaries in found if name in summaries]
        merged[name] = _Summary(
            sum(part.positions for part in parts),
            Frequencies.merge(part.frequencies for part in parts),
            pa.concat_arrays([part.sample for part in parts]),
            [block for part in parts for block in part.blocks],
        )
    return merged


def _count(
    shuffle: FileShuffle | SparkShuffle, models: _Models, summaries: dict[str, _Summary], folder: Path
) -> list[SpilledLines]:
    """The second pass. It fills `models.shared`, and returns the lines that no shard will write."""
    shuffle.send_from_text(models.distribute)
    by_shard, written = shuffle.results(models.count), []
    for name, plan in models.plans.items():
        [counts] = fold(islice(by_shard, plan.router.shards), ShardCounts.merge, _MANY_SHARDS)
        if counts.shared.occurrences.sum() != summaries[name].positions:
            raise InputError(
                f"The text of {name} changed while it was read. Run the job again once it rests."
            )
        models.shared[name], lines = estimate_shared(counts, plan.vocabulary, plan.spec)
        if orders := ", ".join(map(str, np.flatnonzero(models.shared[name].fell_back) + 1)):
            log.info("%s: the counts give no discounts at order %s, so fixed ones are used", name, orders)
        written += SpilledLines.write(((name, own.packed_for(models.targets[name])) for own in lines), folder)
    return written


def _join(blocks: list[SpilledLines], name: str, order: int, target: Location) -> list[int]:
    """Write one model's file, and return its number of n-grams of each order."""
    sections = [[b for b in blocks if (b.model, b.order) == (name, n)] for n in range(1, order + 1)]
    counts = [sum(block.count for block in section) for section in sections]
    write_arpa(counts, (block.lines.read() for section in sections for block in section), target)
    return counts
