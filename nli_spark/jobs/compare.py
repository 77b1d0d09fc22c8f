# MOVED
from nli_spark.jobs.evaluation import (
    COMPARE,  # noqa: F401
    run_compare,  # noqa: F401
)
