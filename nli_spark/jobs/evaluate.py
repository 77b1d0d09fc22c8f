# MOVED
from nli_spark.jobs.evaluation import (
    EVALUATE,  # noqa: F401
    run_evaluate,  # noqa: F401
)
