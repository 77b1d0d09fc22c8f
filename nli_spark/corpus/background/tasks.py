# MOVED
from nli_spark.corpus.background.reading import SMALL_ROW_GROUPS, in_small_tasks  # noqa: F401
