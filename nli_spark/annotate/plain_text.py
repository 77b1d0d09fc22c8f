# MOVED
from nli_spark.annotate.rules import passages  # noqa: F401
