"""An annotator's steps on Spark: those in Python as Arrow UDFs, and the tagger in the JVM."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.schema import ANNOTATION_FIELDS
from nli_spark.annotate.tagger import Tagger
from nli_spark.spark.jvm import from_arrow_schema
from nli_spark.spark.shipping import Shipped
from nli_spark.storage.batches import in_blocks, with_nulls_filled

_CHARACTERS_WORTH_SPREADING = 50_000
_CHARACTERS_IN_A_TASK = 2_000_000
_MAX_TASKS_OF_A_CORE = 32

Step = Callable[[Annotator, pa.RecordBatch], pa.RecordBatch]


def annotate_table(annotator: Annotator, texts: DataFrame) -> DataFrame:
    """Keep every row and column, and add ANNOTATION_FIELDS."""
    return finish_table(annotator, tag_table(annotator, texts))


def tag_table(annotator: Annotator, texts: DataFrame) -> DataFrame:
    """All of `annotate_table` but the look-up."""
    schema = StructType([*texts.schema, *from_arrow_schema(pa.schema(ANNOTATION_FIELDS))])
    split = _mapped(texts, annotator, Annotator.split, schema)
    return with_tags(split, annotator.tagger) if annotator.tagger else split


def finish_table(annotator: Annotator, tagged: DataFrame) -> DataFrame:
    return _mapped(tagged, annotator, Annotator.finish, tagged.schema) if annotator.look_up else tagged


def tag_batch(spark: SparkSession, tagger: Tagger, split: pa.RecordBatch) -> pa.RecordBatch:
    """Add the tags to a batch on the driver. Only its tokens go to the JVM."""
    texts = spark.createDataFrame(
        list(enumerate(split["tokens"].to_pylist())), "row long, tokens array<array<string>>"
    )
    tagged = with_tags(texts.withColumn("tags", F.lit(None)), tagger).select("row", "tags")
    return with_nulls_filled(split, "tags", [tags for _, tags in sorted(tagged.collect())])


def spread(texts: DataFrame) -> DataFrame:
    """Spark sizes tasks for reading. Annotation is far slower, and needs more to keep every core busy."""
    characters = texts.select(F.sum(F.length("text"))).collect()[0][0] or 0
    if characters < _CHARACTERS_WORTH_SPREADING:
        return texts
    cores = texts.sparkSession.sparkContext.defaultParallelism
    tasks_of_a_core = min(1 + characters // (cores * _CHARACTERS_IN_A_TASK), _MAX_TASKS_OF_A_CORE)
    return texts.repartition(cores * tasks_of_a_core)


def with_tags(split: DataFrame, tagger: Tagger) -> DataFrame:
    tags = F.transform("tokens", lambda words: tagger.tag(split.sparkSession, words))
    return split.withColumn("tags", F.coalesce("tags", tags))


def _mapped(texts: DataFrame, annotator: Annotator, step: Step, schema: StructType) -> DataFrame:
    shipped = Shipped(texts.sparkSession, step.__name__, annotator, lambda content: content)

    def map_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (step(shipped.get(), block) for block in in_blocks(batches))

    return texts.mapInArrow(map_blocks, schema)
