# MOVED
from nli_spark.explain.counts import write_counts as write_usage  # noqa: F401
