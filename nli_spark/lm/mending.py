# MOVED
from nli_spark.lm.arpa import repair_arpa as mend_arpa  # noqa: F401
