"""Returning memory to the system before the driver's own processes need it."""

import gc

import pyarrow as pa
from pyspark.sql import SparkSession

from nli_spark.spark import jvm


def release_unused(spark: SparkSession) -> None:
    """An idle JVM never collects its garbage, and Arrow keeps what it has freed."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    jvm.classes(spark).java.lang.System.gc()
