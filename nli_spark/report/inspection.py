# MOVED
from nli_spark.corpus.inspection import inspection_text  # noqa: F401
