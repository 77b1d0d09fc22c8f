# MOVED
from nli_spark.jobs.training import (
    EXPLAIN,  # noqa: F401
    run_explain,  # noqa: F401
)
