# MOVED
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import count_essays  # noqa: F401

WORDS_COUNTED_IN_A_SECOND = 400_000


def stacked(blocks: list, min_count: int) -> NgramCounts:
    return NgramCounts.stacked([NgramCounts.from_arrays(block) for block in blocks], min_count)
