# MOVED
from nli_spark.settings.corpus import AnnotateSettings  # noqa: F401
