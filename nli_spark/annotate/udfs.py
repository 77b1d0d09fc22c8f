"""Spark NLP's annotators as column functions.

In a Pipeline, each annotator gets a whole text and looks through all its tokens for each sentence's.
As a function it can be mapped over a text's sentences, with no shuffle and in linear time.
"""

from collections.abc import Callable
from typing import Any

from pyspark import SparkContext
from pyspark.ml.wrapper import JavaParams
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.column import _to_seq

ColumnFunction = Callable[..., Column]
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


def column_function(java_model: Any) -> ColumnFunction:
    """From columns of a model's input annotations to the column of its output annotations."""
    udf = java_model.dfAnnotate()
    context: Any = SparkContext._active_spark_context
    return lambda *inputs: Column(udf.apply(_to_seq(context, [F.array(*inputs)._jc])))


def configured_function(model: JavaParams) -> ColumnFunction:
    """The same for one of Spark NLP's Python objects."""
    model._transfer_params_to_java()
    return column_function(model._java_obj)
