# MOVED
from nli_spark.settings.model import (
    ForgetSettings,  # noqa: F401
    PredictSettings,  # noqa: F401
)
