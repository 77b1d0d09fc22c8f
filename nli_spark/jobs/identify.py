# MOVED
from nli_spark.jobs.scoring import (
    IDENTIFY,  # noqa: F401
    run_identify,  # noqa: F401
)
