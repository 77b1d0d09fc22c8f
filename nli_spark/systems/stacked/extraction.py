"""The counts and measures of essays: of a block in a worker, or of a whole corpus as cached stages."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.sparse.corpus import WORDS_COUNTED_IN_A_SECOND, stacked
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.families import FAMILIES
from nli_spark.features.sparse.measures import Measures
from nli_spark.features.sparse.sentences import Sentences
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Rows

# The paper's thresholds, for occurrences in the training essays.
MIN_SENTENCE_COUNT = 2
MIN_DOCUMENT_COUNT = 3
_MEASURES = "measures"
_FILE_NAME = "arrays.npz"


@dataclass(frozen=True)
class Extracted:
    """Some essays. Counts are fetched a family at a time, and do not stay in memory during a fit."""

    measures: Measures
    counts: Callable[[str], NgramCounts]  # of a family, with a row for each sentence

    @classmethod
    def of_block(cls, block: pa.RecordBatch, orders: Mapping[str, int]) -> Self:
        sentences = Sentences(block)
        return cls(Measures.of(sentences), cache(lambda name: FAMILIES[name].count(sentences, orders[name])))

    def take(self, essays: Rows) -> "Extracted":
        sentences = self.measures.sentences_of(essays)
        return Extracted(self.measures.take(essays), lambda name: self.counts(name).take(sentences))


@contextmanager
def extracted_corpus(
    cache: StageCache, runner: Runner, corpus: Corpus, orders: Mapping[str, int]
) -> Iterator[Extracted]:
    """Every essay, by number, from local files that the fitting processes can read too."""
    keys = {name: [corpus.fingerprint, name, orders.get(name)] for name in (_MEASURES, *orders)}
    stages = cache.stages("Extracting sentence features", keys, partial(_extract, runner, corpus, orders))
    with ExitStack() as copies:
        files = {
            name: Location(str(copies.enter_context((stage.folder / _FILE_NAME).reading())))
            for name, stage in stages.items()
        }
        yield Extracted(Measures(**load_arrays(files[_MEASURES])), partial(_load_counts, files))


def _load_counts(files: Mapping[str, Location], name: str) -> NgramCounts:
    return NgramCounts.from_arrays(load_arrays(files[name]))


def _extract(
    runner: Runner, corpus: Corpus, orders: Mapping[str, int], folders: Mapping[str, Location]
) -> None:
    missing = {name: order for name, order in orders.items() if name in folders}
    seconds = corpus.words * (1 + len(missing)) / WORDS_COUNTED_IN_A_SECOND
    blocks = list(runner.map(partial(_of_block, missing), corpus.blocks(), seconds))
    if _MEASURES in folders:
        measures = Measures.stacked([Measures(**block[_MEASURES]) for block in blocks])
        save_arrays(folders[_MEASURES] / _FILE_NAME, vars(measures))
    for name in missing:
        # What is rarer than this in the whole corpus is so in every part of it.
        counts = stacked([block.pop(name) for block in blocks], MIN_SENTENCE_COUNT)
        save_arrays(folders[name] / _FILE_NAME, counts.to_arrays())
    if runner.is_worth_spark(seconds):
        from nli_spark.spark.memory import release_unused

        release_unused(runner.spark)


def _of_block(orders: Mapping[str, int], block: pa.RecordBatch) -> dict[str, Arrays]:
    extracted = Extracted.of_block(block, orders)
    counts = {name: extracted.counts(name).to_arrays() for name in orders}
    return {**counts, _MEASURES: vars(extracted.measures)}
