"""What the background adds to the lists: its counts of the essays' n-grams, and its words."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.words import lower_case_words
from nli_spark.explain.patterns import LONGEST_NGRAM, Patterns
from nli_spark.explain.ranking import BackgroundCounts
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.hashing import ngram_keys, span_keys, string_keys
from nli_spark.features.tokens import Tokens
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.stages import StageCache

_WORDS = -1  # the column in which the background's length travels


def count_background(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, patterns: Patterns
) -> BackgroundCounts | None:
    """How often `background.path` has each pattern that is a run of tokens. None if it has no words."""
    from nli_spark.corpus.background.stage import background_texts
    from nli_spark.spark.shipping import Shipped

    literal = patterns.table[patterns.table["is_literal"]]
    words = pc.split_pattern(pa.array(literal["ngram"], pa.string()), " ")
    offsets = words.offsets.to_numpy().astype(np.int64)
    keys, columns = np.unique(
        span_keys(string_keys(words.flatten()), offsets[:-1], offsets[1:]), return_inverse=True
    )
    shipped = Shipped(runner.spark, "usage keys", keys, lambda keys: keys)

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        totals = np.zeros(len(shipped.get()) + 1, dtype=np.int64)
        for block in map(annotator.split, in_blocks(batches)):
            tokens = Tokens.of(block["tokens"])
            symbols = string_keys(pa.array(tokens.words, pa.string()))[tokens.numbers]
            ngrams = ngram_keys(symbols, tokens.text_offsets, LONGEST_NGRAM)
            found = NgramCounts.of(ngrams, tokens.text_offsets).over(shipped.get())
            np.add.at(totals, found.indices, found.data.astype(np.int64))
            totals[_WORDS] += sum(len(lower_case_words(text)) for text in block["text"].to_pylist())
        yield pa.record_batch({"column": np.flatnonzero(totals), "count": totals[totals > 0]})

    by_task = background_texts(settings, cache, runner)[0].mapInArrow(count, "column long, count long")
    summed = pd.DataFrame(by_task.groupBy("column").sum("count").toDF("column", "count").toPandas())
    totals, uses = np.zeros(len(keys) + 1), np.full(len(patterns.table), np.nan)
    totals[summed["column"].to_numpy(np.int64)] = summed["count"]
    uses[literal.index] = totals[columns]
    return BackgroundCounts(uses, int(totals[_WORDS])) if totals[_WORDS] else None
