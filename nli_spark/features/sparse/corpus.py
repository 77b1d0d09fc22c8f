"""A corpus's n-grams. They reach the driver as a few sparse blocks, never as a row for each n-gram."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

WORDS_COUNTED_IN_A_SECOND = 400_000
_FILE_NAME = "counts.npz"


def count_essays(
    cache: StageCache, runner: Runner, corpus: Corpus, ngrams: TextNgrams, min_count: int = 1
) -> NgramCounts:
    """The n-grams in the text of each essay. A cached stage.

    Those that occur under `min_count` times in all are left out, as no training set could keep them.
    """

    def build(folder: Location) -> None:
        blocks = [block.select(["text"]) for block in corpus.blocks()]
        counted = runner.map(partial(_count, ngrams), blocks, corpus.words / WORDS_COUNTED_IN_A_SECOND)
        save_arrays(folder / _FILE_NAME, stacked(list(counted), min_count).to_arrays())

    stage = cache.stage(f"Counting {ngrams.name}", [corpus.fingerprint, vars(ngrams), min_count], build)
    return NgramCounts.from_arrays(load_arrays(stage.folder / _FILE_NAME))


def stacked(blocks: Sequence[Arrays], min_count: int) -> NgramCounts:
    """From each block's counts in the compact form in which they travel."""
    return NgramCounts.stacked([NgramCounts.from_arrays(block) for block in blocks], min_count)


def _count(ngrams: TextNgrams, block: pa.RecordBatch) -> Arrays:
    return ngrams.count(block["text"].to_pylist()).to_arrays()
