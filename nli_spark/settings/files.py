# MOVED
from nli_spark.settings import (
    parse_assignment,  # noqa: F401
    read_config,  # noqa: F401
    with_config,  # noqa: F401
)
