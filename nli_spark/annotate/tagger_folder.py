"""A saved Spark NLP tagger, read on the driver.

Its own loader reads a folder on the executors, fails on a path with a space, makes whatever class the folder
names, and lets Java deserialize anything. Here the class is fixed, and only plain data is let through.
"""

from typing import Any

from py4j.java_gateway import JavaObject
from pyspark.sql import SparkSession

from nli_spark.errors import ModelError
from nli_spark.spark import jvm
from nli_spark.storage.location import Location

TAGGER_CLASS = "com.johnsnowlabs.nlp.annotators.pos.perceptron.PerceptronModel"
_WEIGHTS_CLASS = "com.johnsnowlabs.nlp.annotators.pos.perceptron.AveragedPerceptron"
_ALLOWED_CLASSES = (
    _WEIGHTS_CLASS,
    "java.lang.Double",
    "java.lang.Number",
    "java.lang.Object",
    "java.lang.String",
    "scala.collection.immutable.*",
    "scala.Tuple2",
    # Scala 2.13, which Spark 4 has, writes its maps through these.
    "scala.collection.MapFactory$ToFactory",
    "scala.collection.generic.DefaultSerializationProxy",
    "scala.collection.generic.SerializeEnd$",
    "scala.runtime.ModuleSerializationProxy",
)


def check_class(folder: Location) -> None:
    remedy = "Give the folder of a saved PerceptronModel, which holds metadata/ and fields/."
    try:
        found = (folder / "metadata/part-00000").read_json()["class"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder} is no Spark NLP model: its metadata cannot be read. {remedy}") from error
    if found != TAGGER_CLASS:
        raise ModelError(f"{folder} holds a {found!r}. {remedy}")


def read_weights(spark: SparkSession, folder: Location) -> JavaObject:
    """Spark's saveAsObjectFile left them in one of several part files."""
    parts = [entry.location for entry in (folder / "fields/POS Model").children()]
    cause = "it has no weights"
    try:
        for part in parts:
            found = stored_object(spark, part) if part.name.startswith("part-") else None
            if isinstance(found, JavaObject) and found.getClass().getName() == _WEIGHTS_CLASS:
                return found
    except jvm.ERRORS as error:
        cause = jvm.cause(error)
    if "scala." in cause and "REJECTED" not in cause:
        raise ModelError(
            f"{folder} was saved under another Scala than Spark {spark.version} has: {cause}. A tagger of "
            "Spark 3.5 does not load on Spark 4, nor the reverse. Use that Spark, or train on this one."
        )
    raise ModelError(f"{folder} is damaged, or holds more than plain data: {cause}. Copy or train it again.")


def stored_object(spark: SparkSession, part: Location) -> Any:
    java = jvm.classes(spark)
    hadoop = java.org.apache.hadoop
    key, value = hadoop.io.NullWritable.get(), hadoop.io.BytesWritable()
    configuration = jvm.hadoop_configuration(spark)
    path = hadoop.fs.Path(part.spark_uri)
    reader = hadoop.io.SequenceFile.Reader(path.getFileSystem(configuration), path, configuration)
    try:
        if not reader.next(key, value):
            return None
    finally:
        reader.close()
    content = java.java.io.ByteArrayInputStream(value.copyBytes())
    objects = java.org.apache.commons.io.input.ClassLoaderObjectInputStream(jvm.class_loader(spark), content)
    allowed = ";".join([*_ALLOWED_CLASSES, "!*"])
    objects.setObjectInputFilter(java.java.io.ObjectInputFilter.Config.createFilter(allowed))
    return objects.readObject()[0]
