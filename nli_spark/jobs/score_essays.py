# MOVED
from nli_spark.jobs.pipeline import (
    SCORE_ESSAYS,  # noqa: F401
    run_score_essays,  # noqa: F401
)
