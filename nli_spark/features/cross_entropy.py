"""Normalised cross-entropy, D(t, Mi) = H(t, Mi) - H(t, MG) (Kríž et al., sections 4.2 and 4.3)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.features.streams import Family, stream
from nli_spark.lm.loading import KenlmModels, score
from nli_spark.lm.token_scores import TokenScores
from nli_spark.storage.batches import as_lists
from nli_spark.storage.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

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


def distance_terms(scores: TokenScores) -> Table:
    """L1s x positions of one text: what each position adds to D(t, Mi). The last model is the background."""
    known = ~scores.unknown
    bits = -np.where(known, scores.log10, 0).astype(np.float64) / np.log10(2)
    terms = bits / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return terms[:-1] - terms[-1]


def kenlm_scores(
    batch: pa.RecordBatch, files: Mapping[Family, Sequence[Location]], models: KenlmModels
) -> dict[Family, TokenScores]:
    """Each family's stream of an annotated batch, under that family's models."""
    return {
        family: score([models[file] for file in own], stream(batch, family)) for family, own in files.items()
    }


def with_entropies(annotated: "DataFrame", files: Mapping[Family, Sequence[Location]]) -> "DataFrame":
    """Add a column named by each family's stem: an array of the entropies under its models."""
    from nli_spark.lm.scoring import score_texts

    return score_texts(
        annotated,
        lambda batch: {family.stem: stream(batch, family) for family in files},
        {family.stem: own for family, own in files.items()},
        lambda _, scores: [as_lists(entropies([scores[family.stem]])) for family in files],
        pa.schema((family.stem, pa.list_(pa.float64())) for family in files),
    )
