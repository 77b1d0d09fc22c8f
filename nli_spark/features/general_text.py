# MOVED
from nli_spark.features.tokens import GeneralText  # noqa: F401
