"""What is new: the input, anti-joined with this model's earlier results on id and text hash."""

from collections.abc import Iterable, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark.runtime.storage import Location
from nli_spark.scheduling.ledger import PREDICTIONS, TABLE_FILE_GLOB, TABLES, run_of_file
from nli_spark.scheduling.schema import REJECT_SCHEMA, Outcome

_HASHES = ("text_hash", "context_hash")
_KEY = ["id", "duplicate_id", *_HASHES]


def read_parquet(spark: SparkSession, path: Location | None, schema: pa.Schema, **options: str) -> DataFrame:
    """A file or a folder, or no rows. With the schema given, Spark spends no job on finding it."""
    struct = from_arrow_schema(schema)
    if path:
        return spark.read.schema(struct).options(**options).parquet(path.spark_glob)
    nulls = (F.lit(None).cast(field.dataType).alias(field.name) for field in struct)
    return spark.range(0, numPartitions=1).select(*nulls)


def read_table(
    spark: SparkSession, out: Location, table: str, table_files: Iterable[str], schema: pa.Schema
) -> DataFrame:
    """A table as it stood when its files were listed."""
    runs = [run_of_file(name) for name in table_files if name.startswith(table)]
    # Given the files and not their folder, Spark would start a task to look up each.
    rows = read_parquet(spark, out / table if runs else None, schema, pathGlobFilter=TABLE_FILE_GLOB)
    return rows.where(F.col("run") <= max(runs, default=0))


def read_history(spark: SparkSession, out: Location, table_files: Iterable[str]) -> DataFrame:
    """What both tables say of earlier runs. A prediction is no duplicate, and has no such column."""
    schema = pa.schema(REJECT_SCHEMA.field(name) for name in (*_KEY, "source", "model", "run"))
    tables = (
        read_table(spark, out, table, table_files, schema).withColumn("scored", F.lit(table == PREDICTIONS))
        for table in TABLES
    )
    return reduce(DataFrame.union, tables).fillna({"duplicate_id": False})


def is_latest(*preferences: Column, ties: Sequence[Column] = ()) -> Column:
    """Marks each id's latest result. Within a run a prediction wins, then `ties`, then the last file."""
    order = (F.col("duplicate_id"), *preferences, F.desc("run"), F.desc("scored"), *ties, F.desc("source"))
    return (F.row_number().over(Window.partitionBy("id").orderBy(*order)) == 1) & ~F.col("duplicate_id")


def with_outcomes(rows: DataFrame, history: DataFrame, model: str) -> DataFrame:
    """Add `outcome`, and for a reject its `reason` and `duplicate_id`, to an inventory.

    A row has a `position` if this run has read it, and only such a row can be new.
    """
    in_file = Window.partitionBy("id", "source").orderBy(F.col("problem").isNotNull(), "row")
    content = F.concat(*_HASHES)
    ranked = rows.repartition("id").select(
        "*",
        (content != F.first(content).over(in_file)).alias("duplicate_id"),
        F.first("row").over(in_file).alias("first_row"),
    )
    results = history.where(F.col("model") == model).withColumn("latest", is_latest())
    recorded = results.groupBy(*_KEY).agg(F.max("latest").alias("latest"))
    # An anti-join that keeps the matches too, to count them. Broadcast, it would pass through the driver.
    joined = ranked.join(recorded.hint("merge"), _KEY, "left")

    unread = F.col("position").isNull()
    repeated = F.row_number().over(Window.partitionBy(*_KEY).orderBy(unread, "source", "row")) > 1
    # An earlier text that has come back is new again. One that lies beside its successor is not.
    stands = F.col("duplicate_id") | unread | F.max("latest").over(Window.partitionBy("id"))
    known = F.col("latest").isNotNull() & stands
    duplicate = F.format_string(
        "another text has this id, in row %d. Give each its own id, or none with --set essays.columns.id=",
        "first_row",
    )
    reason = F.coalesce("problem", F.when(F.col("duplicate_id"), duplicate))
    outcome = (
        F.when(repeated, Outcome.REPEATED.value)
        .when(known & reason.isNull(), Outcome.ALREADY_SCORED.value)
        .when(known, Outcome.ALREADY_REJECTED.value)
        .when(reason.isNull(), Outcome.SCORED.value)
        .otherwise(Outcome.REJECTED.value)
    )
    return joined.select(*rows.columns, "duplicate_id", reason.alias("reason"), outcome.alias("outcome"))
