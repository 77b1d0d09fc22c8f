# MOVED
from nli_spark.features.cross_entropy import side_by_side  # noqa: F401
