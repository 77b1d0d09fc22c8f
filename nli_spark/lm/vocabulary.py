# MOVED
from nli_spark.lm.symbols import Sentences  # noqa: F401
