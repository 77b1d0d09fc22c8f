# MOVED
from nli_spark.jobs.train import named_model  # noqa: F401
