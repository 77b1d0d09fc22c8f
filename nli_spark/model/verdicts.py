"""The columns of an answer."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.schema import UNDETERMINED

TOP_COUNT = 3
VERDICT_SCHEMA = pa.schema(
    [
        ("predicted", pa.string()),
        ("reason", pa.string()),
        ("probability", pa.float64()),
        ("top", pa.list_(pa.string())),
        ("scores", pa.map_(pa.string(), pa.float64())),
        ("probabilities", pa.map_(pa.string(), pa.float64())),
    ]
)


def best_first(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.argsort(-scores, axis=1, kind="stable")[:, :TOP_COUNT]


def verdicts(
    labels: Sequence[str],
    scores: NDArray[np.float64],
    probabilities: NDArray[np.float64],
    reasons: Sequence[str | None],
) -> pa.RecordBatch:
    """A row for each text. One with a reason to abstain is undetermined."""
    names, why = pa.array(labels, pa.string()), pa.array(reasons, pa.string())
    top = best_first(scores)
    starts = np.arange(len(scores) + 1, dtype=np.int32)
    keys = names.take(np.tile(np.arange(len(labels)), len(scores)))
    columns = [
        pc.if_else(why.is_null(), names.take(top[:, 0]), UNDETERMINED),
        why,
        pa.array(probabilities.max(axis=1)),
        pa.ListArray.from_arrays(starts * top.shape[1], names.take(top.ravel())),
        pa.MapArray.from_arrays(starts * len(labels), keys, scores.ravel()),
        pa.MapArray.from_arrays(starts * len(labels), keys, probabilities.ravel()),
    ]
    return pa.record_batch(columns, VERDICT_SCHEMA)
