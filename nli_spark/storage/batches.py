"""Arrow batches of texts."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Small enough for a block's n-grams to stay near the processor's cache, and its words to be Python objects.
_BYTES_IN_BLOCK = 250_000


def in_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows of batches with a `text` column, in blocks that each have a bounded amount of text."""
    for batch in batches:
        sizes = pc.binary_length(batch["text"]).fill_null(0).to_numpy()
        block_of_row = np.cumsum(sizes) // _BYTES_IN_BLOCK
        starts = np.flatnonzero(np.diff(block_of_row, prepend=-1))
        for start, end in pairwise([*starts, len(batch)]):
            # A copy, because a slice would be pickled with all of its batch.
            yield batch.take(np.arange(start, end))


def with_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def with_nulls_filled(batch: pa.RecordBatch, name: str, values: list[Any]) -> pa.RecordBatch:
    """Take a column's values from `values` where a row has none of its own."""
    return with_column(batch, name, pc.coalesce(batch[name], pa.array(values, batch[name].type)))
