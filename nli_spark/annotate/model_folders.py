"""Spark NLP's saved models, read on the driver.

Its own loader reads a folder on the executors, fails on a path with a space, makes whatever class the folder
names, and lets Java deserialize anything. Here the class is fixed, and only plain data is let through.
"""

import json
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from nli_spark.annotate.jars import java_cause
from nli_spark.runtime.errors import ModelError
from nli_spark.runtime.storage import Location

_ALLOWED_CLASSES = (
    "com.johnsnowlabs.nlp.annotators.pos.perceptron.AveragedPerceptron",
    "java.lang.Double",
    "java.lang.Number",
    "java.lang.Object",
    "java.lang.String",
    "scala.collection.immutable.*",
    "scala.Tuple2",
)


def check_class(folder: Location, expected: str) -> None:
    remedy = f"Give the folder of a saved {expected.rpartition('.')[2]}."
    try:
        found = json.loads((folder / "metadata/part-00000").read_bytes())["class"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder} is no Spark NLP model: its metadata cannot be read. {remedy}") from error
    if found != expected:
        raise ModelError(f"{folder} holds a {found!r}. {remedy}")


def read_field(spark: SparkSession, folder: Location, field: str) -> Any:
    """The JVM object that a model keeps under fields/, as Spark's saveAsObjectFile wrote it."""
    parts = [entry.location for entry in (folder / "fields" / field).children()]
    try:
        for part in parts:
            if part.name.startswith("part-") and (found := _first_object(spark, part)) is not None:
                return found
        cause = f"it has no {field!r}"
    except Py4JJavaError as error:
        cause = java_cause(error)
    raise ModelError(f"{folder} is damaged, or holds more than plain data: {cause}. Copy or train it again.")


def _first_object(spark: SparkSession, part: Location) -> Any:
    jvm: Any = spark._jvm
    hadoop = jvm.org.apache.hadoop
    key, value = hadoop.io.NullWritable.get(), hadoop.io.BytesWritable()
    configuration = spark._jsparkSession.sessionState().newHadoopConf()
    path = hadoop.fs.Path(part.spark_uri)
    reader = hadoop.io.SequenceFile.Reader(path.getFileSystem(configuration), path, configuration)
    try:
        if not reader.next(key, value):
            return None
    finally:
        reader.close()
    content = jvm.java.io.ByteArrayInputStream(value.copyBytes())
    loader = jvm.Thread.currentThread().getContextClassLoader()
    objects = jvm.org.apache.commons.io.input.ClassLoaderObjectInputStream(loader, content)
    allowed = ";".join([*_ALLOWED_CLASSES, "!*"])
    objects.setObjectInputFilter(jvm.java.io.ObjectInputFilter.Config.createFilter(allowed))
    return objects.readObject()[0]
