"""What is new: the input's rows are compared with the index, which lists the results that stand.

The index has a row for each result, without its scores, so a run need not read the tables. A result stays
there until the same model's result for its id replaces it, as `is_replaced` decides. If another model's
result replaces it, it stays but is no longer `current`.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence, Set
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.scheduling.tables import (
    concatenated,
    first_alike,
    is_among,
    keys,
    where,
    with_columns,
    with_constants,
    without,
)
from nli_spark.storage.fingerprints import fingerprint

# What a run makes of a row of its input. The names are those of the counts in summary.json.
OUTCOMES = ("scored", "rejected", "already_scored", "already_rejected", "repeated")
INDEX_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "author", "source", "text_hash", "context_hash", "model")),
        ("run", pa.int64()),
        *((name, pa.bool_()) for name in ("duplicate_id", "scored", "current")),
    ]
)
# The columns that tell a prediction from all others.
PREDICTION_KEY = ("id", "text_hash", "context_hash", "run")
PREDICTION_KEY_SCHEMA = pa.schema(map(INDEX_SCHEMA.field, PREDICTION_KEY))
# The columns that a row of the input must share with a result for that result to be its own.
_SAME_TEXT = ("id", "text_hash", "context_hash", "duplicate_id", "author")
# Stands in the index for an author or a context that the tables do not record. It matches any.
ANY = ""
HASH_OF_NO_TEXT = hashlib.sha256().hexdigest()


def compare(rows: pa.Table, index: pa.Table, model: str, run: int) -> pa.Table:
    """The input's rows, without those that repeat another, and with what becomes of each.

    The added columns are `reason` (why it is rejected), `duplicate_id`, `scored` (whether it has no reason),
    `model` and `run`. That is the run which has the row's result, and so is this run for a new row.
    """
    rows = _with_reasons(rows)
    rows = rows.take(pc.unique(first_alike(rows, *_SAME_TEXT)))
    own = index.filter(pc.equal(index["model"], model))
    stored = keys(own, *_SAME_TEXT)
    exact = pc.index_in(keys(rows, *_SAME_TEXT), stored)
    # An index that was rebuilt from the tables has ANY for an unrecorded author and for a reject's context.
    loose = pc.index_in(keys(_loosened(with_constants(rows, {"author": ANY})), *_SAME_TEXT), stored)
    runs = own["run"].take(pc.coalesce(exact, loose)).fill_null(run)
    return with_columns(with_constants(rows, {"model": model}), {"run": runs})


def _with_reasons(rows: pa.Table) -> pa.Table:
    """Within a file, an id belongs to the first text that can be scored. Other texts with it are rejected."""
    rows = with_columns(rows, {"is_bad": rows["problem"].is_valid()})
    rows = rows.sort_by([(name, "ascending") for name in ("is_bad", "source", "row")])
    owners = rows.take(first_alike(rows, "id", "source"))
    content = ("text_hash", "context_hash")
    is_duplicate = pc.not_equal(keys(rows, *content), keys(owners, *content))
    duplicate_reason = pc.binary_join_element_wise(
        "another text has this id, in row ",
        pc.if_else(is_duplicate, owners["row"].fill_null(1).cast(pa.string()), None),
        ". Give each its own id, or none with --set essays.columns.id=",
        "",
    )
    reason = pc.coalesce(rows["problem"], duplicate_reason)
    return with_columns(rows, {"reason": reason, "duplicate_id": is_duplicate, "scored": reason.is_null()})


def count_outcomes(rows: pa.Table, compared: pa.Table, run: int) -> Counter[str]:
    """How many of the input's rows have each of OUTCOMES in this run."""
    counts = Counter(repeated=len(rows) - len(compared))
    for scored, own_run in zip(compared["scored"].to_pylist(), compared["run"].to_pylist(), strict=True):
        outcome = "scored" if scored else "rejected"
        counts[outcome if own_run == run else f"already_{outcome}"] += 1
    return counts


def is_replaced(index: pa.Table, rows: pa.Table, listed: Sequence[str]) -> pa.ChunkedArray:
    """For each result in the index, whether the input's rows with its id take its place.

    Another file's text does not while the result's own file is `listed`, even if that cannot be read now.
    """
    has_left = pc.invert(pc.is_in(index["source"], pa.array(listed, pa.string())))
    same_file_or_text = pc.or_(
        is_among(index, rows, "id", "source"), is_among(index, rows, "id", "text_hash")
    )
    return pc.or_(same_file_or_text, pc.and_(has_left, is_among(index, rows, "id")))


def updated_index(index: pa.Table, compared: pa.Table, replaced: pa.ChunkedArray) -> pa.Table:
    """The input's rows are now current. What they replace is dropped, or kept if it is another model's."""
    earlier = with_columns(index, {"current": pc.and_not(index["current"], replaced)})
    earlier = where(earlier, pc.invert(pc.and_(replaced, is_among(index, compared, "model"))))
    return concatenated([earlier, with_constants(compared, {"current": True})], INDEX_SCHEMA)


def current_predictions(index: pa.Table) -> pa.Table:
    return where(index, pc.and_(index["current"], index["scored"]))


def superseded(index: pa.Table, rows: pa.Table, replaced: pa.ChunkedArray) -> pa.Table:
    """The current predictions whose file has left the input, and whose id another text now has."""
    earlier = current_predictions(index.filter(replaced))
    return without(without(earlier, rows, "id", "source"), rows, "id", "text_hash")


def index_of(predictions: pa.Table, rejects: pa.Table) -> pa.Table:
    """The index, made anew from the tables' rows. An id's current results are those of its latest run."""
    parts = [
        with_constants(predictions, {"scored": True, "duplicate_id": False}),
        with_constants(rejects, {"scored": False}),
    ]
    results = concatenated(parts, INDEX_SCHEMA).sort_by(
        [("duplicate_id", "ascending"), ("run", "descending")]
    )
    latest_run = results["run"].take(first_alike(results, "id"))
    # A file has one text of an id at a time, but may have several duplicates.
    duplicate_text = pc.if_else(results["duplicate_id"], results["text_hash"], "")
    added = {
        "current": pc.equal(results["run"], latest_run),
        "author": results["author"].fill_null(ANY),
        "duplicate_text": duplicate_text,
    }
    results = with_columns(results, added)
    standing = results.take(pc.unique(first_alike(results, "model", "id", "source", "duplicate_text")))
    return _loosened(standing).select(INDEX_SCHEMA.names)


def _loosened(results: pa.Table) -> pa.Table:
    """A reject's context is its problem, which another release may have worded differently."""
    return with_columns(
        results, {"context_hash": pc.if_else(results["scored"], results["context_hash"], ANY)}
    )


def erasure_mark(row: dict[str, Any]) -> str:
    """What is remembered of an erased row. One with no text is told by its file."""
    return fingerprint(row["id"], row["source"] if row["text_hash"] == HASH_OF_NO_TEXT else row["text_hash"])


def is_erased(rows: pa.Table, marks: Set[str]) -> pa.Array:
    """For each row of the input, whether `forget` has erased its text, under this id or another."""

    def is_marked(row: dict[str, Any]) -> bool:
        return erasure_mark(row) in marks or fingerprint(row["text_hash"]) in marks

    if not marks:
        return pa.repeat(False, len(rows))
    batches = rows.select(["id", "source", "text_hash"]).to_batches(10_000)
    return pa.array([is_marked(row) for batch in batches for row in batch.to_pylist()], pa.bool_())
