# MOVED
from nli_spark.settings import (
    MAX_ORDER,  # noqa: F401
    LmSettings,  # noqa: F401
    ScoreLmSettings,  # noqa: F401
)
from nli_spark.settings.systems import Smoothing  # noqa: F401
