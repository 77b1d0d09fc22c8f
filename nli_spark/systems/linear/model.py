# MOVED
from nli_spark.systems.linear import LinearModel  # noqa: F401
