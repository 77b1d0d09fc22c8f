# MOVED
from nli_spark.jobs.pipeline import (
    ANNOTATE,  # noqa: F401
    run_annotate,  # noqa: F401
)
