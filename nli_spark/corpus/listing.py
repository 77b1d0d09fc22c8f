# MOVED
from nli_spark.corpus.discovery import (
    content_key,  # noqa: F401
    is_documentation,  # noqa: F401
    report_passed_over,  # noqa: F401
    visible_entries,  # noqa: F401
    visible_files,  # noqa: F401
)
