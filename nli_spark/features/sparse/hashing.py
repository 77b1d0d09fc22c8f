# MOVED
from nli_spark.features.sparse.counts import (
    NO_KEY,  # noqa: F401
    NO_SUCCESSOR,  # noqa: F401
    Keys,  # noqa: F401
    Positions,  # noqa: F401
    chain_keys,  # noqa: F401
    code_points,  # noqa: F401
    ngram_keys,  # noqa: F401
    offsets_of,  # noqa: F401
    pair_keys,  # noqa: F401
    span_keys,  # noqa: F401
    string_keys,  # noqa: F401
)
