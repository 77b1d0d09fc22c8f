# MOVED
from nli_spark.settings.systems import (
    CrossEntropySettings,  # noqa: F401
    Kernel,  # noqa: F401
    Multiclass,  # noqa: F401
)
