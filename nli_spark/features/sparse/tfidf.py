# MOVED
from nli_spark.features.sparse.weighting import (
    Damping,  # noqa: F401
    Tfidf,  # noqa: F401
)
