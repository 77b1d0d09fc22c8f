"""A source's articles as a table. Spark splits and streams the files, and tasks clean the records."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyspark import Accumulator
from pyspark.accumulators import AddingAccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.corpus.background.cleaning import Cleaner, Tally
from nli_spark.corpus.background.records import ENDS
from nli_spark.corpus.background.sources import Source
from nli_spark.corpus.compression import ending
from nli_spark.corpus.reach import damaged, spark_location
from nli_spark.errors import InputError
from nli_spark.storage.location import Location

_TEXTS_IN_A_BATCH = 1024
_CLEANED_SCHEMA = pa.schema([("id", pa.string()), ("text", pa.string())])


def new_tally(spark: SparkSession) -> Accumulator:
    zero: Any = Tally()
    return spark.sparkContext.accumulator(Tally(), AddingAccumulatorParam(zero))


def cleaned_texts(
    spark: SparkSession, root: Location, source: Source, cleaner: Cleaner, tally: Accumulator, task_bytes: int
) -> DataFrame:
    """Rows of id and text."""

    def clean(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        counts = Tally()
        texts = (
            text
            for batch in batches
            for record, file, row_id in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            for text in cleaner.texts(record or b"", file, counts, row_id)
        )
        while some := list(islice(texts, _TEXTS_IN_A_BATCH)):
            yield pa.record_batch(list(map(list, zip(*some, strict=True))), schema=_CLEANED_SCHEMA)
        tally.add(counts)

    records = _records(spark, root, source)
    # Gzip cannot be split, and parsing wikitext costs far more than moving it.
    whole = sum(file.size for file in source.files if ending(file.location.name) == ".gz")
    if source.format == "dump" and whole > task_bytes:
        records = records.repartition(whole // task_bytes + 1)
    return records.mapInArrow(clean, "id string, text string")


def _records(spark: SparkSession, root: Location, source: Source) -> DataFrame:
    paths = [file.location.spark_glob for file in source.files]
    row_id = F.lit(None)
    if source.format == "parquet":
        table = spark.read.parquet(*paths, mergeSchema=True)
        if not {("text", "string"), ("text", "binary")} & {
            (name.lower(), kind) for name, kind in table.dtypes
        }:
            raise InputError(
                f"{root} has no `text` column of strings, only {', '.join(table.columns)}. Rename one."
            )
        record = table["text"]
        if "id" in map(str.lower, table.columns):
            row_id = table["id"]
    else:
        table = spark.read.text(paths, lineSep=ENDS.get(source.format))
        record = table["value"]
    # As bytes, so that a record that is not UTF-8 can be counted.
    file = F.input_file_name() if source.format == "dump" else F.lit("")
    return table.select(
        record.cast("binary").alias("record"), file.alias("file"), row_id.cast("string").alias("id")
    )


def check_tally(root: Location, tally: Tally, share: float = 1, flag: str = "--background") -> None:
    for file, unclosed in sorted(tally.open_dumps.items()):
        if unclosed:
            raise damaged(spark_location(file), "it does not end with </mediawiki>")
    if tally.broken.total() > tally.articles + tally.outside_sample:
        raise InputError(
            f"Most records of {root} are broken: {describe_broken(tally.broken)}. "
            "Check its format, and that it is saved as UTF-8."
        )
    if tally.outside_sample and not tally.articles:
        raise InputError(
            f"--sample {share} keeps none of the {tally.outside_sample} articles of {root}. Raise it."
        )
    if not tally.articles:
        raise InputError(f"{root} holds no article with any text. Give another {flag}.")


def describe_broken(broken: dict[str, int]) -> str:
    return ", ".join(f"{count:,} ({cause})" for cause, count in sorted(broken.items()))
