# MOVED
from nli_spark.jobs.pipeline import (
    BUILD_L1_MODELS,  # noqa: F401
    run_build_l1_models,  # noqa: F401
)
