"""KenLM on Spark. A model travels as its content, since a pickled one holds only its path.

A large ARPA model is first cut down to the n-grams that the texts can reach. Their scores stay the same.
N-grams are compared there by 64-bit hashes, as KenLM itself compares them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession, functions

from nli_spark.corpus.background.sources import first_bytes, unpacked_bytes
from nli_spark.corpus.compression import KENLM_BINARY_START
from nli_spark.errors import ModelError
from nli_spark.lm.arpa import Lines, arpa_text, parse_lines
from nli_spark.lm.counts import Mask, padded_text
from nli_spark.lm.loading import KenlmModels, require_loadable
from nli_spark.lm.routing import Hashes, extend_hashes
from nli_spark.lm.shuffle import arrow_batches, collect_in_waves, fold, resized, tasks_share_disk
from nli_spark.lm.symbols import END_ID, FIRST_WORD_ID, NOTHING_ID, START_ID, UNKNOWN, Sentences, Vocabulary
from nli_spark.progress import progress
from nli_spark.spark.jvm import computed_once, from_arrow_schema, require_classic
from nli_spark.spark.runner import Runner
from nli_spark.spark.shipping import Shipped
from nli_spark.storage.fingerprints import listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import scratch_folder

Streams = Callable[[pa.RecordBatch], Mapping[str, pa.Array]]
Reach = dict[str, Hashes]  # the n-grams that some texts have, by stream

_GROUPS_PER_SPLIT = 4
_MOST_SPLITS = 6  # a single text may reach too much, and no split helps that
# KenLM's scores for one batch take five bytes for each symbol and model.
_BATCH_BYTES = 2 << 20


@dataclass(frozen=True)
class Limits:
    """They change what is shipped, and never a score."""

    whole_bytes: int = 64 << 20  # a model with more ARPA text than this is cut
    reach: int = 10_000_000  # texts with more distinct n-grams than this are scored in groups


def map_with_models(
    runner: Runner,
    work: Callable[[KenlmModels, pa.RecordBatch], pa.RecordBatch],
    source: Location,
    target: Location,
    schema: pa.Schema,
    streams: Streams,
    models: Mapping[str, Sequence[Location]],
    limits: Limits = Limits(),
) -> None:
    """As `runner.map_table`, for `work` that needs KenLM's models. The last arguments are `with_models`'s."""
    if not runner.on_spark:
        runner.map_table(partial(work, KenlmModels()), source, target, schema)
        return

    def scored(group: DataFrame, kenlm_models: KenlmModels) -> DataFrame:
        shipped = Shipped(group.sparkSession, "language models", kenlm_models, lambda content: content)
        return group.mapInArrow(
            lambda batches: (work(shipped.get(), batch) for batch in resized(batches, _BATCH_BYTES)),
            from_arrow_schema(schema),
        )

    table = runner.spark.read.parquet(source.spark_glob)
    with_models(table, streams, models, scored, limits).write.parquet(target.spark_uri)


def with_models(
    table: DataFrame,
    streams: Streams,
    models: Mapping[str, Sequence[Location]],
    scored: Callable[[DataFrame, KenlmModels], DataFrame],
    limits: Limits = Limits(),
) -> DataFrame:
    """What `scored` makes of the table's rows, given models that fit a worker and can be shipped to it.

    `streams` gives a batch's texts by name, each as a list<list<string>> array of escaped symbols, and
    `models` the files that score each stream. Large ARPA models are cut down to the texts, if need be for one
    group of rows at a time. Large binary ones stay on disk, from where the system pages them in.
    """
    spark = table.sparkSession
    files = {file for own in models.values() for file in own}
    whole = {file: file.read_bytes() for file in files if _text_bytes(file) <= limits.whole_bytes}
    if len(whole) < len(files):
        require_classic(spark, "Scoring with a large language model")
    heads = {file: first_bytes(lambda: spark, file) for file in files - whole.keys()}
    binary = {file for file, head in heads.items() if head.startswith(KENLM_BINARY_START)}
    added = {file: _added(spark, file) for file in binary if not (file.is_local and tasks_share_disk(spark))}
    large = {file: _order(file, heads[file]) for file in sorted(heads.keys() - binary)}
    if not large:
        return scored(table, KenlmModels(whole, added))
    orders = {
        name: max(large.get(file, 0) for file in own) for name, own in models.items() if large.keys() & own
    }
    results = []
    with progress("Cutting the large language models down to these texts"):
        for group, reach in _groups(computed_once(table), streams, orders, limits.reach):
            results.append(scored(group, KenlmModels(whole | _cut(spark, large, models, reach), added)))
    return reduce(DataFrame.unionByName, results) if results else scored(table, KenlmModels())


def _text_bytes(file: Location) -> int:
    entry = file.stat()
    if entry is None:
        raise ModelError(f"The language model {file} does not exist. Build it again.")
    return unpacked_bytes([entry])


def _added(spark: SparkSession, file: Location) -> str:
    """Have Spark give each executor one copy. Spark knows a file by its name, which must be its own."""
    copy = Location.parse(scratch_folder()) / f"{listing_fingerprint(file)}.binary"
    if not copy.exists():
        file.copy_to(copy)
    spark.sparkContext.addFile(copy.spark_uri)
    return copy.name


def _order(file: Location, head: bytes) -> int:
    order = len(re.findall(rb"(?m)^ngram \d+=\d+$", head))
    if order == 0:
        raise ModelError(f"{file} is no ARPA model: it does not start with its counts. Build it again.")
    require_loadable(order)
    return order


def _groups(
    table: DataFrame, streams: Streams, orders: Mapping[str, int], limit: int, splits: int = 0
) -> Iterator[tuple[DataFrame, Reach]]:
    """The table in groups of rows that each reach at most `limit` n-grams. An empty group is left out."""

    def reach_of(batch: pa.RecordBatch) -> Reach | None:
        texts = streams(batch)
        return {name: _reachable(texts[name], order) for name, order in orders.items()}

    def merge(parts: list[Reach | None]) -> Reach | None:
        """None stands for too many."""
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        reach = {name: _merge_hashes([part[name] for part in known]) for name in orders}
        return reach if sum(map(len, reach.values())) <= limit or splits == _MOST_SPLITS else None

    reaches = arrow_batches(table, _BATCH_BYTES).mapPartitions(
        lambda batches: fold(map(reach_of, batches), merge, 2)
    )
    for reach in fold(collect_in_waves(reaches), merge, 4):
        if reach is not None:
            yield table, reach
            return
        content = functions.struct(*(table[column] for column in range(len(table.columns)))).cast("string")
        group = functions.pmod(functions.xxhash64(content, functions.lit(splits)), _GROUPS_PER_SPLIT)
        for number in range(_GROUPS_PER_SPLIT):
            yield from _groups(table.where(group == number), streams, orders, limit, splits + 1)


def _cut(
    spark: SparkSession,
    orders: Mapping[Location, int],
    models: Mapping[str, Sequence[Location]],
    reach: Reach,
) -> dict[Location, bytes]:
    """What these texts reach of each large model. The executors read the models, all in one job."""
    shipped = spark.sparkContext.broadcast(reach)

    def cut_model(file: Location) -> "RDD[tuple[Location, Lines]]":
        names = [name for name, own in models.items() if file in own]

        def cut_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Location, Lines]]:
            hashes = _merge_hashes([shipped.value[name] for name in names])
            for batch in batches:
                yield from ((file, lines) for lines in _reached_lines(batch.column(0), hashes))

        return arrow_batches(spark.read.text(file.spark_glob), _BATCH_BYTES).mapPartitions(cut_partition)

    found = spark.sparkContext.union([cut_model(file) for file in orders]).collect()
    shipped.destroy()
    return {
        file: arpa_text([lines for source, lines in found if source == file], order)
        for file, order in orders.items()
    }


def _reachable(texts: pa.Array, order: int) -> Hashes:
    """The sorted hashes of every n-gram in a list<list<string>> array, up to this order."""
    sentences = Sentences.encode(pc.list_flatten(texts))
    symbols = _hashes(Vocabulary(sentences.symbols).symbols)
    # Padded as for trigrams, so that NOTHING_ID stands before each <s> and ends the n-grams there.
    text, _ = padded_text(sentences, np.arange(FIRST_WORD_ID, len(symbols)), order=3)
    found = [extend_hashes(np.zeros(2, np.uint64), symbols[[START_ID, END_ID]])]
    ends = np.flatnonzero(text != NOTHING_ID)
    hashes = np.zeros(len(ends), np.uint64)
    for back in range(order):
        goes_on = text[ends - back] != NOTHING_ID
        ends = ends[goes_on]
        hashes = extend_hashes(hashes[goes_on], symbols[text[ends - back]])
        found.append(hashes)
    return _merge_hashes(found)


def _reached_lines(lines: pa.Array, reach: Hashes) -> Iterator[Lines]:
    """Those lines of a model with tabs that hold a reachable n-gram, by order.

    A model with a limited vocabulary has n-grams with <unk>, which may stand for any word of the texts.
    Such an n-gram is kept if the stretches between its <unk>s are reachable.
    """
    lines = lines.filter(pc.match_substring(lines, "\t"))
    ngrams = Sentences.encode(parse_lines(lines, pc.count_substring(lines, " ").to_numpy() + 1).words)
    words, ends = _hashes(ngrams.symbols), np.cumsum(ngrams.lengths)
    is_unknown = pc.equal(ngrams.symbols, UNKNOWN).to_numpy(zero_copy_only=False)
    for order in np.flatnonzero(np.bincount(ngrams.lengths)).tolist():
        chosen = np.flatnonzero(ngrams.lengths == order)
        hashes, kept = np.zeros(len(chosen), np.uint64), np.ones(len(chosen), bool)
        for back in range(1, order + 1):
            symbols = ngrams.indices[ends[chosen] - back]
            gaps = np.flatnonzero(is_unknown[symbols])
            kept[gaps] &= _are_reached(hashes[gaps], reach)
            hashes = extend_hashes(hashes, words[symbols])
            hashes[gaps] = 0
        if own := lines.take(chosen[kept & _are_reached(hashes, reach)]).to_pylist():
            yield Lines(order, len(own), "\n".join([*own, ""]).encode())


def _are_reached(hashes: Hashes, reach: Hashes) -> Mask:
    # Searching in sorted order keeps a large `reach` in the cache.
    order, found = np.argsort(hashes), np.empty(len(hashes), bool)
    found[order] = reach.take(np.searchsorted(reach, hashes[order]), mode="clip") == hashes[order]
    return found | (hashes == 0)


def _merge_hashes(parts: Sequence[Hashes]) -> Hashes:
    hashes = np.sort(np.concatenate(parts))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]


def _hashes(symbols: pa.Array) -> Hashes:
    return hash_array(symbols.to_numpy(zero_copy_only=False), categorize=False)
