# MOVED
from nli_spark.lm.smoothing import ModelSpec  # noqa: F401
