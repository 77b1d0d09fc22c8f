# MOVED
from nli_spark.features.sparse.text import count_essays  # noqa: F401
