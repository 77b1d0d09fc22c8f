# MOVED
from nli_spark.model.metrics import Estimate, calibration_error, figures, interval  # noqa: F401
