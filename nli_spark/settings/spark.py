# MOVED
from nli_spark.settings import SparkSettings  # noqa: F401
