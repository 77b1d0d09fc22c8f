# MOVED
from nli_spark.lm.estimation import estimate_arpa  # noqa: F401
