"""KenLM on Spark. A model travels as its content, since a pickled one holds only its path.

A large ARPA model is first cut down to the n-grams that the texts can reach. Their scores stay the same.
N-grams are compared there by 64-bit hashes, as KenLM itself compares them.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from nli_spark.corpus.background.sources import first_bytes, unpacked_bytes
from nli_spark.corpus.compression import KENLM_BINARY_START
from nli_spark.errors import ModelError
from nli_spark.lm.arpa import Lines, arpa_text, parse_lines
from nli_spark.lm.counts import Mask, padded_text
from nli_spark.lm.loading import KenlmModels, Work, require_loadable
from nli_spark.lm.shuffle import arrow_batches, fold_on_spark, resized, tasks_share_disk
from nli_spark.lm.symbols import FIRST_WORD_ID, UNKNOWN, Sentences, Vocabulary
from nli_spark.progress import progress
from nli_spark.spark.jvm import computed_once, require_classic
from nli_spark.spark.runner import ship
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.scratch import scratch_folder

Name = TypeVar("Name", bound=Hashable)
Streams = Callable[[pa.RecordBatch], Mapping[Name, pa.Array]]
Hashes = NDArray[np.uint64]  # The empty n-gram has 0.

# These two change what is shipped, and never a score.
_WHOLE_BYTES = 64 << 20  # a model with more ARPA text than this is cut, unless the caller allows more
_MOST_REACHED = 10_000_000  # texts with more distinct n-grams than this are scored in groups
_GROUPS_PER_SPLIT = 4
_MOST_SPLITS = 6  # a single text may reach too much, and no split helps that
# KenLM's scores for one batch take five bytes for each symbol and model.
_BATCH_BYTES = 2 << 20
_DECLARED_COUNT = re.compile(rb"(?m)^ngram \d+=\d+$")


def map_frame(
    table: DataFrame,
    work: Work,
    schema: StructType,
    streams: Streams[Name],
    models: Mapping[Name, Sequence[Location]],
    whole_bytes: int = _WHOLE_BYTES,
) -> DataFrame:
    """`work` as a UDF on the table's batches. It is broadcast, together with models that fit a worker.

    `streams` gives a batch's texts by name, each as a list<list<string>> array of escaped symbols, and
    `models` the files that score each stream. Large ARPA models are cut down to the texts, if need be for one
    group of rows at a time. Large binary ones stay on disk, from where the system pages them in.
    """
    spark = table.sparkSession
    as_they_are: dict[Location, bytes | str] = {}
    large: dict[Location, int] = {}  # with their orders
    for file in sorted({file for own in models.values() for file in own}):
        if (entry := file.stat()) is None:
            raise ModelError(f"The language model {file} does not exist. Build it again.")
        if unpacked_bytes([entry]) <= whole_bytes:
            as_they_are[file] = file.read_bytes()
            continue
        require_classic(spark, "Scoring with a large language model")
        head = first_bytes(file)
        if not head.startswith(KENLM_BINARY_START):
            large[file] = len(_DECLARED_COUNT.findall(head))
            if not large[file]:
                raise ModelError(f"{file} is no ARPA model: it has no counts at its start. Build it again.")
            require_loadable(large[file])
        elif not (file.is_local and tasks_share_disk(spark)):
            as_they_are[file] = _added(spark, entry)

    def scored(rows: DataFrame, cut: dict[Location, bytes]) -> DataFrame:
        shipped = ship(spark, "scorer", partial(work, KenlmModels(as_they_are | cut)))
        return rows.mapInArrow(lambda batches: map(shipped(), resized(batches, _BATCH_BYTES)), schema)

    if not large:
        return scored(table, {})
    wanted = {(name, large[file]) for name, own in models.items() for file in own if file in large}

    def reach_of(batch: pa.RecordBatch) -> Hashes:
        texts = streams(batch)
        return _merge_hashes([_reachable(texts[name], order) for name, order in wanted])

    with progress("Cutting the large language models down to these texts"):
        groups = _groups(computed_once(table), reach_of)
        results = [scored(group, _cut(spark, large, reach)) for group, reach in groups]
    return reduce(DataFrame.unionByName, results) if results else scored(table, {})


def _added(spark: SparkSession, file: Entry) -> str:
    """Have Spark give each executor one copy. Spark knows a file by its name, which must be its own."""
    name = f"{fingerprint(file.location.uri, file.size, file.version)}.binary"
    copy = Location.parse(scratch_folder()) / name
    if not copy.exists():
        file.location.copy_to(copy)
    spark.sparkContext.addFile(copy.spark_uri)
    return name


def _groups(
    table: DataFrame, reach_of: Callable[[pa.RecordBatch], Hashes], splits: int = 0
) -> Iterator[tuple[DataFrame, Hashes]]:
    """The table in groups of rows that each reach at most _MOST_REACHED n-grams. None is empty."""
    kept = _MOST_REACHED + 1 if splits < _MOST_SPLITS else None  # One more shows that there are too many.
    by_batch = arrow_batches(table, _BATCH_BYTES).map(reach_of)
    for reach in fold_on_spark(by_batch, lambda parts: _merge_hashes(parts)[:kept], at_once=4):
        if len(reach) != kept:
            yield table, reach
            return
        content = functions.struct(*(table[column] for column in range(len(table.columns)))).cast("string")
        group = functions.pmod(functions.xxhash64(content, functions.lit(splits)), _GROUPS_PER_SPLIT)
        for number in range(_GROUPS_PER_SPLIT):
            yield from _groups(table.where(group == number), reach_of, splits + 1)


def _cut(spark: SparkSession, orders: Mapping[Location, int], reach: Hashes) -> dict[Location, bytes]:
    """What some texts reach of each large model. The executors read the models, all in one job."""
    shipped = spark.sparkContext.broadcast(reach)

    def cut_model(file: Location) -> "RDD[tuple[Location, Lines]]":
        batches = arrow_batches(spark.read.text(file.spark_glob), _BATCH_BYTES)
        return batches.flatMap(lambda batch: ((file, own) for own in _reached_lines(batch[0], shipped.value)))

    found = spark.sparkContext.union([cut_model(file) for file in orders]).collect()
    shipped.destroy()
    return {
        file: arpa_text([lines for source, lines in found if source == file], order)
        for file, order in orders.items()
    }


def _reachable(texts: pa.Array, order: int) -> Hashes:
    """The hashes of every n-gram in a list<list<string>> array, up to this order.

    A few of them span two sentences, and match nothing in a model.
    """
    sentences = Sentences.encode(pc.list_flatten(texts))
    symbols = _hashes(Vocabulary(sentences.symbols).symbols)
    text, _ = padded_text(sentences, np.arange(FIRST_WORD_ID, len(symbols)), order=1)
    found = [symbols[text]]
    for length in range(1, order):
        found.append(_extended(found[-1][:-1], found[0][length:]))
    return np.concatenate([symbols, *found[1:]])


def _reached_lines(lines: pa.Array, reach: Hashes) -> Iterator[Lines]:
    """Those lines of a model with tabs that hold a reachable n-gram, by order.

    A model with a limited vocabulary has n-grams with <unk>, which may stand for any word of the texts.
    Such an n-gram is kept if the stretches between its <unk>s are reachable.
    """
    lines = lines.filter(pc.match_substring(lines, "\t"))
    orders = pc.count_substring(lines, " ").to_numpy() + 1
    [unknown] = _hashes(pa.array([UNKNOWN]))
    for order in np.unique(orders).tolist():
        of_order = lines.filter(orders == order)
        words = parse_lines(of_order, order).words.dictionary_encode()
        stretches, kept = np.zeros(len(of_order), np.uint64), np.ones(len(of_order), bool)
        for column in _hashes(words.dictionary)[words.indices.to_numpy()].reshape(-1, order).T:
            is_gap = column == unknown
            kept[is_gap] &= _are_reached(stretches[is_gap], reach)
            stretches = np.where(is_gap, 0, _extended(stretches, column))
        if own := of_order.filter(kept & _are_reached(stretches, reach)).to_pylist():
            yield Lines(order, len(own), "\n".join([*own, ""]).encode())


def _are_reached(hashes: Hashes, reach: Hashes) -> Mask:
    # Searching in sorted order keeps a large `reach` in the cache.
    order, found = np.argsort(hashes), np.empty(len(hashes), bool)
    found[order] = reach.take(np.searchsorted(reach, hashes[order]), mode="clip") == hashes[order]
    return found | (hashes == 0)


def _merge_hashes(parts: Sequence[Hashes]) -> Hashes:
    """Sorted and distinct. Unlike `np.unique`, it takes one sort in every version of NumPy."""
    hashes = np.sort(np.concatenate(parts))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]


def _extended(ngrams: Hashes, words: Hashes) -> Hashes:
    """The hashes of n-grams that are one word longer."""
    return (ngrams ^ (ngrams >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + words


def _hashes(symbols: pa.Array) -> Hashes:
    return hash_array(symbols.to_numpy(zero_copy_only=False), categorize=False)
