# MOVED
from nli_spark.spark.configuration import (
    INTERPRETER,  # noqa: F401
    pack_environment,  # noqa: F401
)
