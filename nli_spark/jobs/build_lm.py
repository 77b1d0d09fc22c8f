# MOVED
from nli_spark.jobs.language_models import (
    BUILD_LM,  # noqa: F401
    run_build_lm,  # noqa: F401
)
