# MOVED
from nli_spark.spark.launch import (
    INTERPRETER,  # noqa: F401
    profile_keys,  # noqa: F401
)
