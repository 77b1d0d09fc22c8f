# MOVED
from nli_spark.storage.stages import job_folders  # noqa: F401
