# MOVED
from nli_spark.settings.systems import (
    Architecture,  # noqa: F401
    StackedFeature,  # noqa: F401
    StackedSettings,  # noqa: F401
    TfidfSettings,  # noqa: F401
)
