"""Normalised cross-entropy, D(t, Mi) = H(t, Mi) - H(t, MG) (Kríž et al., sections 4.2 and 4.3)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from nli_spark.features.streams import Family, stream
from nli_spark.lm.scoring import score_texts
from nli_spark.lm.token_scores import TokenScores
from nli_spark.runtime.storage import Location

Table = NDArray[np.float64]


def entropies(models: Iterable[TokenScores]) -> Table:
    """H in bits a symbol, for each text and model, over the symbols that the model knows. NaN for none."""
    columns = []
    for scores in models:
        filled = np.flatnonzero(np.diff(scores.offsets))
        starts = scores.offsets[filled]
        for log10, unknown in zip(scores.log10, scores.unknown, strict=True):
            total = np.add.reduceat(np.where(unknown, 0, log10), starts, dtype=np.float64)
            known = np.add.reduceat(~unknown, starts, dtype=np.int32)
            column = np.full(len(scores.offsets) - 1, np.nan)
            with np.errstate(invalid="ignore"):
                column[filled] = -total / known / np.log10(2)
            columns.append(column)
    return np.column_stack(columns)


def normalised(table: Table) -> Table:
    """D for each L1, from the entropies under the L1s' models and, in the last column, the background's."""
    return table[:, :-1] - table[:, -1:]


def score_families(
    annotated: DataFrame,
    models: Mapping[Family, Sequence[Location]],
    summarise: Callable[[pa.RecordBatch, Mapping[Family, TokenScores]], Sequence[pa.Array]],
    columns: pa.Schema,
) -> DataFrame:
    """Score each family's stream under its ARPA files with KenLM, and add the `columns` of `summarise`."""
    families = {f"{family.stem}_{family.lowercase}": family for family in models}
    return score_texts(
        annotated,
        lambda batch: {name: stream(batch, family) for name, family in families.items()},
        {name: models[family] for name, family in families.items()},
        lambda batch, scores: summarise(batch, {family: scores[name] for name, family in families.items()}),
        columns,
    )


def with_entropies(annotated: DataFrame, models: Mapping[Family, Sequence[Location]]) -> DataFrame:
    """Add a column named by each family's stem: an array of the entropies under its models."""
    columns = pa.schema((family.stem, pa.list_(pa.float64())) for family in models)
    return score_families(annotated, models, partial(_entropy_columns, list(models)), columns)


def as_lists(table: Table) -> pa.ListArray:
    rows, width = table.shape
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, table.ravel())


def _entropy_columns(
    families: Sequence[Family], _: pa.RecordBatch, scores: Mapping[Family, TokenScores]
) -> list[pa.Array]:
    return [as_lists(entropies([scores[family]])) for family in families]
