# MOVED
from nli_spark.storage.stages import (
    KEPT_LOGS,  # noqa: F401
    remove_old_logs,  # noqa: F401
    remove_unused_stages,  # noqa: F401
)
