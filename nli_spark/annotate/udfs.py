"""Spark NLP's annotators as column functions.

In a Pipeline, each annotator gets a whole text and looks through all its tokens for each sentence's.
As a function it can be mapped over a text's sentences, with no shuffle and in linear time.
"""

from typing import Any

from pyspark import SparkContext
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.column import _to_seq

_NO_METADATA = "CAST(map() AS map<string, string>)"


def annotation(kind: str, result: Column, position: Column | None = None, **metadata: Column) -> Column:
    """One of Spark NLP's Annotation structs."""
    position = F.lit(0) if position is None else position
    pairs = [part for key, value in metadata.items() for part in (F.lit(key), value)]
    return F.struct(
        F.lit(kind).alias("annotatorType"),
        position.alias("begin"),
        position.alias("end"),
        result.alias("result"),
        (F.create_map(*pairs) if pairs else F.expr(_NO_METADATA)).alias("metadata"),
        F.expr("CAST(array() AS array<float>)").alias("embeddings"),
    )


def document(text: Column) -> Column:
    return F.array(annotation("document", text))


def annotate(java_model: Any, *inputs: Column) -> Column:
    """The annotations that a model makes of some arrays of annotations."""
    context: Any = SparkContext._active_spark_context
    return Column(java_model.dfAnnotate().apply(_to_seq(context, [F.array(*inputs)._jc])))


def java_object(annotator: Any) -> Any:
    """The JVM's side of one of Spark NLP's Python objects, with its parameters set."""
    annotator._transfer_params_to_java()
    return annotator._java_obj
