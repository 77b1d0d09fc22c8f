# MOVED
from nli_spark.lm.loading import is_binary_file  # noqa: F401
