"""The tables of scheduled scoring. docs/formats.md describes the two that users read."""

from enum import StrEnum

import pyarrow as pa

from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.model.verdicts import VERDICT_SCHEMA


class Outcome(StrEnum):
    """What a run makes of a row of its input. The names are those of the counts in summary.json."""

    SCORED = "scored"
    REJECTED = "rejected"
    ALREADY_SCORED = "already_scored"
    ALREADY_REJECTED = "already_rejected"
    REPEATED = "repeated"  # the same id and text as another row

    @property
    def a_run_later(self) -> "Outcome":
        later = {Outcome.SCORED: Outcome.ALREADY_SCORED, Outcome.REJECTED: Outcome.ALREADY_REJECTED}
        return later.get(self, self)


_ID = TEXT_SCHEMA.field("id")
# The context is all but the text that a result depends on: see `intake._hashes`.
ORIGIN = [
    pa.field("source", pa.string()),
    pa.field("row", pa.int64()),
    pa.field("text_hash", pa.string()),
    pa.field("context_hash", pa.string()),
]
_STAMP = [
    pa.field("model", pa.string()),
    pa.field("run", pa.int64()),
    pa.field("time", pa.timestamp("us", "UTC")),
]

# What a run finds out. The tables add the model, the run and the time.
ANSWER_SCHEMA = pa.schema([_ID, *VERDICT_SCHEMA, *ORIGIN])
REFUSAL_SCHEMA = pa.schema([_ID, ("reason", pa.string()), ("duplicate_id", pa.bool_()), *ORIGIN])

PREDICTIONS, REJECTED = TABLES = ("predictions", "rejected")
PREDICTION_SCHEMA = pa.schema([*ANSWER_SCHEMA, *_STAMP])
REJECT_SCHEMA = pa.schema([*REFUSAL_SCHEMA, *_STAMP])
SCHEMAS = {PREDICTIONS: PREDICTION_SCHEMA, REJECTED: REJECT_SCHEMA}

# A row of the input, without its text.
ROW_SCHEMA = pa.schema([_ID, *ORIGIN, ("problem", pa.string())])
# What is remembered of each, so that an unchanged file need not be read again.
INVENTORY_SCHEMA = pa.schema([*ROW_SCHEMA, ("outcome", pa.string())])
# The rows that one run has read.
SPOOL_SCHEMA = pa.schema([*TEXT_SCHEMA, *ORIGIN, ("problem", pa.string()), ("weight", pa.int64())])
