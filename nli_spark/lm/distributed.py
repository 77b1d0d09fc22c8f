# MOVED
from typing import Any

from nli_spark.lm import estimation
from nli_spark.settings.spark import SparkSettings
from nli_spark.spark.runner import Runner


def estimate(table: Any, streams: Any, specs: Any, targets: Any, scratch: Any) -> Any:
    table.write.parquet((scratch / "texts").spark_uri)
    runner = Runner(lambda: table.sparkSession, SparkSettings(min_seconds=0))
    return estimation.estimate(runner, scratch / "texts", streams, specs, targets, scratch)
