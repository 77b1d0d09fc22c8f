"""Arrow batches of texts, for the steps that run in Python."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_TEXTS_IN_A_SLICE = 100


def in_slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's batches have 10,000 texts, whose words would take gigabytes as Python objects."""
    for batch in batches:
        for start in range(0, len(batch), _TEXTS_IN_A_SLICE):
            yield batch.slice(start, _TEXTS_IN_A_SLICE)


def with_nulls_filled(batch: pa.RecordBatch, made: Mapping[Any, list[Any]]) -> pa.RecordBatch:
    """Take these columns' values where a text brings none of its own."""
    columns = [
        pc.coalesce(given, pa.array(made[name], given.type)) if name in made else given
        for name, given in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return pa.record_batch(columns, batch.schema.names)
