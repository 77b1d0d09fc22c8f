"""KenLM on Spark. A model travels as its content, since a pickled one holds only its path."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from nli_spark.corpus.model_files import BINARY_START, is_binary_file
from nli_spark.corpus.reach import tasks_share_disk
from nli_spark.errors import ModelError
from nli_spark.lm import cutting
from nli_spark.lm.arpa import Lines, arpa_text
from nli_spark.lm.batches import arrow_batches, collect_in_waves, fold, resized
from nli_spark.lm.loading import KenlmModels, require_loadable, score
from nli_spark.lm.parts import is_gzipped
from nli_spark.lm.routing import Hashes
from nli_spark.lm.token_scores import TokenScores
from nli_spark.progress import progress
from nli_spark.settings.lm import MAX_ORDER
from nli_spark.spark.hadoop import HadoopPath
from nli_spark.spark.jvm import computed_once, from_arrow_schema, require_classic
from nli_spark.spark.shipping import Shipped
from nli_spark.storage.fingerprints import listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import scratch_folder

__all__ = ["Limits", "require_loadable", "score_texts", "with_models"]

Streams = Callable[[pa.RecordBatch], Mapping[str, pa.Array]]
Summarise = Callable[[pa.RecordBatch, Mapping[str, TokenScores]], Sequence[pa.Array]]
Reach = dict[str, Hashes]  # the n-grams that some texts have, by stream

_GZIP_RATIO = 3
_GROUPS_PER_SPLIT = 4
_MOST_SPLITS = 6  # a single text may reach too much, and no split helps that
# KenLM's scores for one batch take five bytes for each symbol and model.
_BATCH_BYTES = 2 << 20


@dataclass(frozen=True)
class Limits:
    """They change what is shipped, and never a score."""

    whole_bytes: int = 64 << 20  # a model with more ARPA text than this is cut
    reach: int = 10_000_000  # texts with more distinct n-grams than this are scored in groups


def score_texts(
    table: DataFrame,
    streams: Streams,
    models: Mapping[str, Sequence[Location]],
    summarise: Summarise,
    columns: pa.Schema,
    limits: Limits = Limits(),
) -> DataFrame:
    """The table with `columns` added, which `summarise` makes from each batch's scores.

    `streams` gives a batch's texts by name, each as a list<list<string>> array of escaped symbols.
    `models` gives the ARPA files, plain or gzipped, that score each stream.
    """
    schema = StructType([*table.schema, *from_arrow_schema(columns)])

    def scored(group: DataFrame, kenlm_models: KenlmModels) -> DataFrame:
        shipped = Shipped(table.sparkSession, "language models", kenlm_models, lambda content: content)

        def score_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in resized(batches, _BATCH_BYTES):
                texts, loaded = streams(batch), shipped.get()
                scores = {name: score([loaded[f] for f in own], texts[name]) for name, own in models.items()}
                added = pa.record_batch(list(summarise(batch, scores)), schema=columns)
                yield pa.record_batch([*batch.columns, *added.columns], names=schema.names)

        return group.mapInArrow(score_partition, schema)

    return with_models(table, streams, models, scored, limits)


def with_models(
    table: DataFrame,
    streams: Streams,
    models: Mapping[str, Sequence[Location]],
    scored: Callable[[DataFrame, KenlmModels], DataFrame],
    limits: Limits = Limits(),
) -> DataFrame:
    """What `scored` makes of the table's rows, given models that fit a worker and can be shipped to it.

    Large ARPA models are cut down to the texts, if need be for one group of rows at a time. Large binary ones
    stay on disk, from where the system pages them in.
    """
    spark = table.sparkSession
    files = {file for own in models.values() for file in own}
    whole = {file: file.read_bytes() for file in files if _text_bytes(file) <= limits.whole_bytes}
    if len(whole) < len(files):
        require_classic(spark, "Scoring with a large language model")
    binary = {file for file in files - whole.keys() if _is_binary(spark, file)}
    added = {file: _added(spark, file) for file in binary if not (file.is_local and tasks_share_disk(spark))}
    large = {file: _order(spark, file) for file in sorted(files - whole.keys() - binary)}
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
    return entry.size * (_GZIP_RATIO if is_gzipped(file) else 1)


def _is_binary(spark: SparkSession, file: Location) -> bool:
    if file.is_local:
        return is_binary_file(Path(file.uri))
    return HadoopPath(spark, file.spark_uri).head(len(BINARY_START)) == BINARY_START


def _added(spark: SparkSession, file: Location) -> str:
    """Have Spark give each executor one copy. Spark knows a file by its name, which must be its own."""
    copy = Location.parse(scratch_folder()) / f"{listing_fingerprint(file)}.binary"
    if not copy.exists():
        file.copy_to(copy)
    spark.sparkContext.addFile(copy.spark_uri)
    return copy.name


def _order(spark: SparkSession, file: Location) -> int:
    opening = spark.read.text(file.spark_glob).head(MAX_ORDER + 2)
    order = sum(bool(re.fullmatch(r"ngram \d+=\d+", row.value)) for row in opening)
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
        return {name: cutting.reachable(texts[name], order) for name, order in orders.items()}

    def merge(parts: list[Reach | None]) -> Reach | None:
        """None stands for too many."""
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        reach = {name: cutting.merge_hashes([part[name] for part in known]) for name in orders}
        return reach if sum(map(len, reach.values())) <= limit or splits == _MOST_SPLITS else None

    reaches = arrow_batches(table).mapPartitions(lambda batches: fold(map(reach_of, batches), merge, 2))
    for reach in fold(chain.from_iterable(collect_in_waves(reaches)), merge, 4):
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

    def reached_lines(file: Location) -> "RDD[tuple[Location, Lines]]":
        names = [name for name, own in models.items() if file in own]

        def cut_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Location, Lines]]:
            hashes = cutting.merge_hashes([shipped.value[name] for name in names])
            for batch in batches:
                yield from ((file, lines) for lines in cutting.cut(batch.column(0), hashes))

        return arrow_batches(spark.read.text(file.spark_glob)).mapPartitions(cut_partition)

    found = spark.sparkContext.union([reached_lines(file) for file in orders]).collect()
    shipped.destroy()
    return {
        file: arpa_text([lines for source, lines in found if source == file], order)
        for file, order in orders.items()
    }
