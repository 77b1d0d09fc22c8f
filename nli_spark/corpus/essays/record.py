# MOVED
from nli_spark.corpus.schema import EMPTY, READ_SCHEMA  # noqa: F401
