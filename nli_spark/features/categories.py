# MOVED
from nli_spark.features.cross_entropy import CATEGORIES, known_values  # noqa: F401
