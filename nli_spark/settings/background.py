# MOVED
from nli_spark.settings.corpus import BackgroundSettings  # noqa: F401
