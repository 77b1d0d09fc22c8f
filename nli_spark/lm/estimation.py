"""Estimating models: any number, of any size, in shards.

It takes three passes, however many models there are, and nothing is sorted globally:

1. Tasks count the words and sample the windows. The driver chooses each model's vocabulary and shards.
2. Tasks send the windows to their shards, which count them. The driver estimates the shared n-grams.
3. Each shard works out its lines, and the driver joins them into one file for each model.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.background.reading import in_small_tasks
from nli_spark.errors import InputError
from nli_spark.lm.arpa import Lines, arpa_pieces, packed
from nli_spark.lm.counts import padded_text, windows_at
from nli_spark.lm.routing import Router
from nli_spark.lm.shard import Message, Plan, Shard, ShardCounts, SharedNgrams, estimate_shared
from nli_spark.lm.shuffle import (
    FileShuffle,
    Labelled,
    SparkShuffle,
    Spilled,
    arrow_batches,
    fold,
    fold_on_spark,
    resized,
    tasks_share_disk,
)
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import FIRST_WORD_ID, Sentences, Vocabulary
from nli_spark.progress import progress
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to
from nli_spark.storage.parts import read_parts

# A batch's sentences for each model, by its name. The symbols are escaped.
Streams = Callable[[pa.RecordBatch], Mapping[str, Sentences]]
Texts = Location | Iterable[pa.RecordBatch]
_Block = tuple[tuple[int, int], Spilled]  # the order and the number of some lines, and their packed text

_BATCH_BYTES, _ROWS_IN_BATCH = 16 << 20, 1000
# In positions. A small shard stays in the processor's cache, and few shards share few n-grams. So shards are
# small until there are _MANY_SHARDS, and then grow up to what a task can hold. The model is the same.
SMALLEST_SHARD, _LARGEST_SHARD, _MANY_SHARDS = 500_000, 4_000_000, 128
_SAMPLE_PER_SHARD = 300


def estimate(
    runner: Runner,
    texts: Texts,
    streams: Streams,
    specs: Mapping[str, ModelSpec],
    targets: Mapping[str, Location],
    scratch: Location,
    columns: Sequence[str],
) -> dict[str, list[int]]:
    """Write an ARPA file for each name in `specs`, and return its number of n-grams of each order.

    `texts` is a Parquet folder, of which `streams` needs these `columns`. In this process it may also be
    batches. A target that ends in .gz is gzipped. `scratch` is a folder of `StageCache.scratch`.
    """
    on_cluster = runner.on_spark and not tasks_share_disk(runner.spark)
    batches = _batches(runner, texts, columns)
    rate = min(_SAMPLE_PER_SHARD / SMALLEST_SHARD, 1)
    with TemporaryDirectory(prefix="nli-spark-", dir=scratch.uri if scratch.is_local else None) as path:
        folder = Path(path)
        kept_in = None if on_cluster else folder  # One machine keeps the text, and a cluster reads it again.

        def summarise(batch: pa.RecordBatch) -> dict[str, _Summary]:
            filled = ((name, own) for name, own in streams(batch).items() if own.positions)
            return {name: _Summary.of(own, specs[name].order, rate, kept_in) for name, own in filled}

        with progress("Counting words"):
            if runner.on_spark:
                [summaries] = fold_on_spark(batches.map(summarise), _merge_by_name) or [{}]
            else:
                [summaries] = fold(runner.map_batches(summarise, batches), _merge_by_name) or [{}]
        if missing := [name for name in specs if name not in summaries]:
            raise InputError(f"There is no sentence to estimate {missing[0]} from. Give it some text.")
        plans = {name: summaries[name].plan(name, spec) for name, spec in specs.items()}

        shards = [(name, shard) for name, plan in plans.items() for shard in range(plan.router.shards)]
        shuffle: FileShuffle | SparkShuffle
        if on_cluster:
            read_again = batches.flatMap(lambda batch: streams(batch).items())
            shuffle = SparkShuffle(runner.spark, shards, folder, read_again, scratch / "lines")
        else:
            text = [(name, block) for name in specs for block in summaries[name].blocks]
            shuffle = FileShuffle(runner, shards, folder, text)
        blocks = _estimate_in_shards(shuffle, plans, targets, folder)
        with progress("Joining the n-grams"):
            return {name: _join(blocks[name], spec.order, targets[name]) for name, spec in specs.items()}


@dataclass(frozen=True)
class _Summary:
    """What the first pass finds in one model's text, or in a part of it."""

    positions: int
    words: pa.Array  # distinct
    counts: NDArray  # by word
    sample: pa.Array  # the symbols of some windows, one window after another
    blocks: list[Spilled]  # on one machine, its encoded sentences

    @classmethod
    def of(cls, sentences: Sentences, order: int, rate: float, kept_in: Path | None) -> Self:
        """`rate` is the share of the windows that are sampled."""
        symbols = Vocabulary(sentences.symbols).symbols
        text, places = padded_text(sentences, np.arange(FIRST_WORD_ID, len(symbols), dtype=np.uint32), order)
        random = np.random.default_rng(len(places))
        ends = random.choice(places, random.binomial(len(places), rate))
        return cls(
            positions=len(places),
            words=sentences.symbols,
            counts=np.bincount(sentences.indices, minlength=len(sentences.symbols)),
            sample=symbols.take(windows_at(text, ends, order).T.ravel()),
            blocks=[Spilled.write(sentences, kept_in)] if kept_in else [],
        )

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        words = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
        return cls(
            positions=sum(part.positions for part in parts),
            words=words.dictionary,
            counts=np.bincount(words.indices.to_numpy(), np.concatenate([part.counts for part in parts])),
            sample=pa.concat_arrays([part.sample for part in parts]),
            blocks=[block for part in parts for block in part.blocks],
        )

    def plan(self, name: str, spec: ModelSpec) -> Plan:
        if isinstance(spec.vocabulary, tuple):
            vocabulary = Vocabulary(pa.array(spec.vocabulary, pa.large_string()))
        else:  # Ties go by spelling, so that the order of the text does not matter.
            table = pa.table({"count": self.counts, "word": self.words})
            ranked = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
            vocabulary = Vocabulary(self.words.take(ranked[: spec.vocabulary]))
        sample = self.sample.dictionary_encode()
        windows = vocabulary.ids(sample.dictionary)[sample.indices.to_numpy()].reshape(-1, spec.order).T
        size = min(max(self.positions / _MANY_SHARDS, SMALLEST_SHARD), _LARGEST_SHARD)
        router = Router.plan(windows, math.ceil(self.positions / size))
        return Plan(name, spec, self.positions, vocabulary, router)


def _batches(runner: Runner, texts: Texts, columns: Sequence[str]) -> Any:
    """Large batches of the text: an RDD of them on Spark, and otherwise an iterator."""
    if not runner.on_spark:
        local = read_parts(texts) if isinstance(texts, Location) else texts
        return resized((own.select(list(columns)) for own in local), _BATCH_BYTES)
    assert isinstance(texts, Location), "tasks cannot read the driver's batches"
    with in_small_tasks(runner.spark, sum(entry.size for entry in texts.children()), _ROWS_IN_BATCH):
        table = runner.spark.read.parquet(texts.spark_glob).select(*columns)
        return arrow_batches(table, _BATCH_BYTES)


def _merge_by_name(found: list[dict[str, _Summary]]) -> dict[str, _Summary]:
    names = set().union(*found)
    return {name: _Summary.merge([own[name] for own in found if name in own]) for name in names}


def _estimate_in_shards(
    shuffle: FileShuffle | SparkShuffle, plans: dict[str, Plan], targets: Mapping[str, Location], folder: Path
) -> dict[str, list[_Block]]:
    """The second and the third pass. The functions in here are the tasks' work."""
    shared: dict[str, SharedNgrams] = {}
    blocks: dict[str, list[_Block]] = {name: [] for name in plans}
    back_off_models = {name for name, plan in plans.items() if not plan.spec.method.interpolated}

    def count(name: str, messages: Iterable[Message]) -> Labelled:
        yield "counts", Shard(plans[name], messages).counts()

    def weigh(name: str, messages: Iterable[Message]) -> Labelled:
        return Shard(plans[name], messages).weights_to_send(shared[name]) if name in back_off_models else []

    def write(name: str, messages: Iterable[Message]) -> Labelled:
        return _packed(Shard(plans[name], messages).lines(shared[name]), targets[name])

    with progress("Counting n-grams"):
        shuffle.send(lambda name, text: plans[name].distribute(text))
        for (name, _), by_shard in groupby(shuffle.results(count), itemgetter(0)):
            [counts] = fold(map(itemgetter(1), by_shard), ShardCounts.merge, _MANY_SHARDS)
            shared[name], lines = estimate_shared(plans[name], counts)
            for label, text in _packed(lines, targets[name]):
                blocks[name].append((label, Spilled.write(text, folder)))
    with progress("Writing n-grams"):
        if back_off_models:
            shuffle.send(weigh)
        for (name, label), spilled in shuffle.spilled(write):
            blocks[name].append((label, spilled))
    return blocks


def _packed(blocks: Iterable[Lines], target: Location) -> Labelled:
    return (((lines.order, lines.number), packed(lines.text, target)) for lines in blocks)


def _join(blocks: list[_Block], order: int, target: Location) -> list[int]:
    """Write one model's file, and return its number of n-grams of each order."""
    counts = [sum(number for (own, number), _ in blocks if own == n) for n in range(1, order + 1)]
    by_order = ((n, text.read()) for n in range(1, order + 1) for (own, _), text in blocks if own == n)
    with writing_to(target), target.writing() as path, path.open("wb") as model:
        model.writelines(arpa_pieces(counts, by_order, partial(packed, target=target)))
    return counts
