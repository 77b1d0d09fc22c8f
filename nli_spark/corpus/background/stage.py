# MOVED
from nli_spark.corpus.background.reading import background_stage  # noqa: F401
