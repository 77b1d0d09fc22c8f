# MOVED
from nli_spark.spark.runner import ship  # noqa: F401
