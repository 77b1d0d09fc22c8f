"""Spark NLP's jars, added to a running session when they are first needed."""

from typing import Any

from pyspark.sql import SparkSession

from nli_spark.runtime.jars import add_package

SPARK_NLP_VERSION = "5.5.3"
# Each with a class that tells whether the session has it already.
# Spark NLP's other dependencies, TensorFlow and ONNX among them, are never loaded.
_PACKAGES = {
    f"com.johnsnowlabs.nlp:spark-nlp_2.12:{SPARK_NLP_VERSION}": "com.johnsnowlabs.nlp.Annotation",
    # No service is called, but a class that every model loads names this jar's exceptions.
    "com.amazonaws:aws-java-sdk-core:1.12.500": "com.amazonaws.AmazonServiceException",
}


def add_spark_nlp(spark: SparkSession) -> None:
    """Make Spark NLP usable in this session, and from this thread."""
    for coordinate, probe_class in _PACKAGES.items():
        add_package(spark, coordinate, probe_class)
    jvm: Any = spark._jvm
    # In a thread with no session, Spark NLP would configure one of its own.
    jvm.org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
    # It also keeps the first session that it saw, which a notebook may have stopped since.
    helper = getattr(getattr(jvm.com.johnsnowlabs.nlp.util.io, "ResourceHelper$"), "MODULE$")
    if helper.spark().sparkContext().isStopped():
        kept_session = helper.getClass().getDeclaredField("spark")
        kept_session.setAccessible(True)
        kept_session.set(helper, spark._jsparkSession)
