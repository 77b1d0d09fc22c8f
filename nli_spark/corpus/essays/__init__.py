# MOVED
from nli_spark.corpus.essays.old import encoding_of, essay_files, layout_name, read_essays, source_name  # noqa: F401
from nli_spark.corpus.metadata import sheet_state  # noqa: F401
from nli_spark.corpus.reading import missing_layers  # noqa: F401
from nli_spark.corpus.stage import essay_stage  # noqa: F401
