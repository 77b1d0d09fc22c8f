# MOVED
from nli_spark.features.sparse.weighting import (
    DenseScale,  # noqa: F401
    NgramScale,  # noqa: F401
    weighted,  # noqa: F401
)
