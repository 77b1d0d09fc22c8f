# MOVED
from nli_spark.jobs.training import (
    TRAIN,  # noqa: F401
    named_model,  # noqa: F401
    run_train,  # noqa: F401
)
