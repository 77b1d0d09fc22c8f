"""Returning memory to the system before the driver's own processes need it."""

import gc
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession


def release_unused(spark: SparkSession) -> None:
    """An idle JVM never collects its garbage, and Arrow keeps what it has freed."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    jvm: Any = spark.sparkContext._jvm
    jvm.System.gc()
