# MOVED
from nli_spark.corpus.labels import label_key, shown, some_of, tidy, tidy_label  # noqa: F401
