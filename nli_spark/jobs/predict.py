# MOVED
from nli_spark.jobs.scoring import (
    PREDICT,  # noqa: F401
    run_predict,  # noqa: F401
)
