"""What is new: the input, anti-joined with the latest result for each id under this model."""

from collections.abc import Iterable

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark.runtime.storage import Location
from nli_spark.scheduling.schema import REJECT_SCHEMA, Outcome

_HASHES = ("text_hash", "context_hash")
_KEY = ["id", "duplicate_id", *_HASHES]


def read_files(spark: SparkSession, files: Iterable[Location], schema: pa.Schema) -> DataFrame:
    """Parquet files or folders, or none. With the schema given, Spark spends no job on finding it."""
    paths, struct = [file.spark_glob for file in files], from_arrow_schema(schema)
    if paths:
        return spark.read.schema(struct).parquet(*paths)
    nulls = (F.lit(None).cast(field.dataType).alias(field.name) for field in struct)
    return spark.range(0, numPartitions=1).select(*nulls)


def read_history(spark: SparkSession, out: Location, table_files: Iterable[str]) -> DataFrame:
    """What both tables say of earlier runs. A prediction is no duplicate, and has no such column."""
    schema = pa.schema(REJECT_SCHEMA.field(name) for name in (*_KEY, "model", "run"))
    return read_files(spark, (out / name for name in table_files), schema).fillna({"duplicate_id": False})


def latest_results(history: DataFrame) -> DataFrame:
    """An id's last result alone counts, so that a text that has changed back is new again."""
    # Each text that was refused for using another's id has a history of its own.
    refused_text = F.when(F.col("duplicate_id"), F.concat(*_HASHES))
    results = Window.partitionBy("model", "id", refused_text)
    return history.withColumn("last", F.max("run").over(results)).where("run = last").drop("last")


def with_outcomes(rows: DataFrame, history: DataFrame, model: str) -> DataFrame:
    """Add `outcome`, and for a reject its `reason` and `duplicate_id`, to rows of INVENTORY_SCHEMA."""
    order = (F.col("problem").isNotNull(), "source", "row", *_HASHES)
    same_id = Window.partitionBy("id").orderBy(*order)
    same_text = Window.partitionBy("id", *_HASHES).orderBy(*order)
    content = F.concat(*_HASHES)
    ranked = rows.select(
        "*",
        (content != F.first(content).over(same_id)).alias("duplicate_id"),
        F.first(_place()).over(same_id).alias("first_place"),
        (F.row_number().over(same_text) > 1).alias("repeated"),
    )
    recorded = latest_results(history.where(F.col("model") == model)).select(*_KEY).distinct()
    # An anti-join that keeps the matches too, to count them. Broadcast, it would pass through the driver.
    joined = ranked.join(recorded.withColumn("recorded", F.lit(True)).hint("merge"), _KEY, "left")
    duplicate = F.format_string(
        "another text has this id, in %s. Give each its own id, or none with --set essays.columns.id=",
        "first_place",
    )
    reason = F.coalesce("problem", F.when(F.col("duplicate_id"), duplicate))
    outcome = (
        F.when(F.col("repeated"), Outcome.REPEATED.value)
        .when(F.col("recorded") & reason.isNull(), Outcome.ALREADY_SCORED.value)
        .when(F.col("recorded"), Outcome.ALREADY_REJECTED.value)
        .when(reason.isNull(), Outcome.SCORED.value)
        .otherwise(Outcome.REJECTED.value)
    )
    return joined.select(*rows.columns, "duplicate_id", reason.alias("reason"), outcome.alias("outcome"))


def _place() -> Column:
    return F.concat_ws(", row ", "source", F.col("row").cast("string"))
