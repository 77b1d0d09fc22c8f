# MOVED
from nli_spark.jobs.training import (
    INSPECT,  # noqa: F401
    run_inspect,  # noqa: F401
)
