# MOVED
from nli_spark.features.sparse.sentences import FAMILIES  # noqa: F401
