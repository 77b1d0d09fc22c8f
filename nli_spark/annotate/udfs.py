"""Spark NLP's tagger as a column function.

In a Pipeline, it gets a whole text and looks through all its tokens for each sentence's.
As a function it can be mapped over a text's sentences, with no shuffle and in linear time.
"""

from functools import lru_cache

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate.tagger_folder import TAGGER_CLASS, read_weights
from nli_spark.spark import jvm
from nli_spark.spark.jars import require_spark_nlp
from nli_spark.storage.location import Location

_NO_METADATA = "CAST(map() AS map<string, string>)"


def annotation(kind: str, result: Column, **metadata: Column) -> Column:
    """One of Spark NLP's Annotation structs. All lie at offset 0, and so in one sentence."""
    pairs = [part for key, value in metadata.items() for part in (F.lit(key), value)]
    return F.struct(
        F.lit(kind).alias("annotatorType"),
        F.lit(0).alias("begin"),
        F.lit(0).alias("end"),
        result.alias("result"),
        (F.create_map(*pairs) if pairs else F.expr(_NO_METADATA)).alias("metadata"),
        F.expr("CAST(array() AS array<float>)").alias("embeddings"),
    )


def document(text: Column) -> Column:
    return F.array(annotation("document", text))


def tags_of(spark: SparkSession, folder: Location, fingerprint: str, words: Column) -> Column:
    """The tags of one sentence's words, from the tagger whose files in `folder` have this fingerprint."""
    # Treebanks have few curly quotes.
    tokens = F.transform(words, lambda word: annotation("token", F.translate(word, "’´`‘“”", "''''\"\"")))
    inputs = F.array(document(F.lit("")), tokens)
    return F.call_udf(_registered(spark, folder, fingerprint), inputs)["result"]


@lru_cache(maxsize=2)
def _registered(spark: SparkSession, folder: Location, fingerprint: str) -> str:
    """The name of the session's function from a sentence's document and tokens to its tags."""
    require_spark_nlp(spark)
    model = getattr(jvm.classes(spark), TAGGER_CLASS)().setModel(read_weights(spark, folder))
    name = f"nli_spark_tags_{fingerprint}"
    jvm.register_function(spark, name, model.dfAnnotate())
    return name
