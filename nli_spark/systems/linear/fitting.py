# MOVED
from nli_spark.systems.linear import (
    calibration_splits,  # noqa: F401
    in_parallel,  # noqa: F401
)
