# MOVED
from nli_spark.spark.submitted import (
    OUT_OF_MEMORY,  # noqa: F401
    watching,  # noqa: F401
)
