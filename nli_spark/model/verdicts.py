"""The answer for a text and for a writer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import UNDETERMINED
from nli_spark.systems.calibration import Calibration
from nli_spark.systems.interface import Rows, Scores

TOO_SHORT, TOO_LONG, UNSURE = "too short", "too long", "below the threshold"
TOP_COUNT = 3
_BY_LABEL = pa.map_(pa.string(), pa.float64())
VERDICT_SCHEMA = pa.schema(
    {
        "predicted": pa.string(),
        "reason": pa.string(),
        "best_guess": pa.string(),
        "probability": pa.float64(),
        "top": pa.list_(pa.string()),
        "scores": _BY_LABEL,
        "probabilities": _BY_LABEL,
        "word_count": pa.int64(),
    }
)
_SHARED_FIELDS = [field for field in VERDICT_SCHEMA if field.name not in ("scores", "word_count")]
WRITER_SCHEMA = pa.schema([("author", pa.string()), ("texts", pa.int64()), *_SHARED_FIELDS])


def best_first(scores: Scores) -> Rows:
    """For each row, the columns of the TOP_COUNT highest scores."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :TOP_COUNT]


def verdicts(
    labels: Sequence[str], scores: Scores, probabilities: Scores, words: Rows, reasons: Sequence[str | None]
) -> pa.RecordBatch:
    """A row of VERDICT_SCHEMA for each text. One with a reason to abstain is undetermined."""
    names, why = pa.array(labels, pa.string()), pa.array(reasons, pa.string())
    top = best_first(scores)
    best = names.take(top[:, 0])
    starts = np.arange(len(scores) + 1, dtype=np.int32)
    keys = names.take(np.tile(np.arange(len(labels)), len(scores)))
    columns = {
        "predicted": pc.if_else(why.is_null(), best, UNDETERMINED),
        "reason": why,
        "best_guess": pc.if_else(words > 0, best, None),
        "probability": probabilities.max(axis=1),
        "top": pa.ListArray.from_arrays(starts * top.shape[1], names.take(top.ravel())),
        "scores": pa.MapArray.from_arrays(starts * len(labels), keys, scores.ravel()),
        "probabilities": pa.MapArray.from_arrays(starts * len(labels), keys, probabilities.ravel()),
        "word_count": words,
    }
    return pa.record_batch(columns, VERDICT_SCHEMA)


def by_label(column: pa.Array | pa.ChunkedArray, labels: int) -> Scores:
    """The column `scores` or `probabilities` of one model's verdicts, as texts x L1s."""
    pairs = column.cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.float64())])))
    return np.asarray(pc.struct_field(pc.list_flatten(pairs), "value")).reshape(len(column), labels)


def writer_answers(answers: pa.Table, pooling: Mapping[str, Any]) -> pa.Table:
    """A row of WRITER_SCHEMA for each author, from `author` and the verdicts of one model.

    `pooling` is that model's `Model.pooling`. A text that is no essay counts only where its writer has no
    other, and a writer with no text that could be answered is undetermined too.
    """
    keys = pa.array([label_key(author) for author in answers["author"].to_pylist()], pa.string())
    answers = answers.append_column("_key", keys).filter(keys.is_valid()).sort_by("_key")
    if not len(answers):
        return WRITER_SCHEMA.empty_table()
    writers = np.asarray(pc.index_in(answers["_key"], pc.unique(answers["_key"])))
    first_rows = np.unique(writers, return_index=True)[1]
    # An answered text and an unsure one count alike: their writer's own probability decides.
    reasons = np.asarray(answers["reason"].fill_null(UNSURE))
    words = np.asarray(answers["word_count"].fill_null(1))  # Formats 1 and 2 stored none.
    is_essay = np.isin(reasons, [UNSURE, TOO_SHORT]) & (words > 0)
    counted = is_essay | ~np.isin(writers, writers[is_essay])

    labels = pooling["labels"]
    scores = by_label(answers["scores"], len(labels))[counted]
    chances = Calibration(**pooling["calibration"]).of_writers(scores, words[counted], writers[counted])
    if_answerable = np.where(chances.max(axis=1) < pooling["threshold"], UNSURE, np.array(None))
    is_answerable = np.bincount(writers, reasons == UNSURE) > 0
    why = np.where(is_answerable, if_answerable, reasons[first_rows])
    pooled = verdicts(labels, chances, chances, np.bincount(writers, words).astype(np.int64), why.tolist())
    columns = [answers["author"].take(first_rows), np.bincount(writers)]
    return pa.table([*columns, *(pooled[field.name] for field in _SHARED_FIELDS)], schema=WRITER_SCHEMA)
