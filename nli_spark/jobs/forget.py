# MOVED
from nli_spark.jobs.scoring import (
    FORGET,  # noqa: F401
    run_forget,  # noqa: F401
)
