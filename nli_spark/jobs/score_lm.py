# MOVED
from nli_spark.jobs.language_models import (
    SCORE_LM,  # noqa: F401
    run_score_lm,  # noqa: F401
)
