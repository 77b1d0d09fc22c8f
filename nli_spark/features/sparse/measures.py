# MOVED
from nli_spark.features.sparse.sentences import Floats as Table  # noqa: F401
from nli_spark.features.sparse.sentences import Measures  # noqa: F401
