# MOVED
from nli_spark.jobs.evaluation import (
    EXPERIMENT,  # noqa: F401
    run_experiment,  # noqa: F401
)
