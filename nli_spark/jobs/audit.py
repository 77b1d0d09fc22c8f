# MOVED
from nli_spark.jobs.evaluation import (
    AUDIT,  # noqa: F401
    run_audit,  # noqa: F401
)
