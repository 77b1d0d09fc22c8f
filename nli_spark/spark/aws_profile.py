# MOVED
from nli_spark.spark.configuration import profile_keys  # noqa: F401
