# MOVED
from nli_spark.settings import (
    EvaluateSettings,  # noqa: F401
    ExperimentSettings,  # noqa: F401
    ExplainSettings,  # noqa: F401
    ForgetSettings,  # noqa: F401
    IdentifySettings,  # noqa: F401
    PredictSettings,  # noqa: F401
    Scheme,  # noqa: F401
    UndeterminedSettings,  # noqa: F401
)
