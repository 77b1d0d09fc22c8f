"""Scoring in Spark's workers, with weights that are shipped to each once."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

from nli_spark.features.sparse.blocks import in_blocks
from nli_spark.runtime.shipping import Shipped


class BlockScorer(Protocol):
    def score_block(self, block: pa.RecordBatch) -> NDArray[np.float64]:
        """A row for each annotated essay, a column for each label."""


def with_scores(annotated: DataFrame, model: Shipped[Any]) -> DataFrame:
    """Add `scores` from a shipped BlockScorer."""

    def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scorer: BlockScorer = model.get()
        for block in (block for batch in batches for block in in_blocks(batch)):
            scores = scorer.score_block(block)
            offsets = np.arange(len(scores) + 1, dtype=np.int32) * scores.shape[1]
            yield block.append_column("scores", pa.ListArray.from_arrays(offsets, scores.ravel()))

    schema = StructType([*annotated.schema.fields, StructField("scores", ArrayType(DoubleType()))])
    return annotated.mapInArrow(score, schema)
