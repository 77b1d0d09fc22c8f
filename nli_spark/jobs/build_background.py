# MOVED
from nli_spark.jobs.pipeline import (
    BUILD_BACKGROUND,  # noqa: F401
    run_build_background,  # noqa: F401
)
