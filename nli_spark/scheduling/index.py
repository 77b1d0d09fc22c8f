"""What is new: the input's rows are compared with the index, which lists the results that stand.

The index has a row for each result, without its scores, so a run need not read the tables. A result stays
there until the same model's result for its id replaces it, as `updated_index` decides. If another model's
result replaces it, it stays but is no longer `current`. The table `writers` pools each author's current ones.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import label_key
from nli_spark.model.verdicts import writer_answers
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.rows import (
    IDENTITY,
    PREDICTION_KEY,
    concatenated,
    is_among,
    keys,
    where,
    with_columns,
    without,
)
from nli_spark.scheduling.tables import (
    PREDICTIONS,
    REJECTED,
    TABLES,
    WRITERS,
    file_name,
    read_batches,
    read_runs,
    read_table,
    write_table,
)
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location

HASH_OF_NO_TEXT = hashlib.sha256().hexdigest()
_INDEX_NAME = "index.parquet"
# The columns that a row of the input must share with a result for that result to be its own.
_SAME_TEXT = ("id", "text_hash", "context_hash", "duplicate_id", "author")
_INDEX = (*_SAME_TEXT, "source", "model", "run", "scored", "current")
# Stands in the index for an author or a context that the tables do not record. It matches any.
_ANY = ""
_POOLED_TEXT = (*PREDICTION_KEY, "author")
_TEXTS_POOLED_AT_ONCE = 20_000


def compare(rows: pa.Table, index: pa.Table, model: str, run: int) -> pa.Table:
    """The input's rows, with what becomes of each.

    The added columns are `reason` (why it is rejected), `duplicate_id`, `scored` (whether it has no reason),
    `model`, `run` (which has its result: this one for a new row) and `outcome`, as summary.json counts them.
    So an old row may be `scored`, while the outcome "scored" is that of a new row alone.
    """
    rows = _with_reasons(rows)
    own = index.filter(pc.equal(index["model"], model))
    stored = keys(own, *_SAME_TEXT)
    exact = pc.index_in(keys(rows, *_SAME_TEXT), stored)
    # An index that was rebuilt from the tables has _ANY for an unrecorded author and for a reject's context.
    loose = pc.index_in(keys(_loosened(with_columns(rows, author=_ANY)), *_SAME_TEXT), stored)
    runs = own["run"].take(pc.coalesce(exact, loose))
    if_new = pc.if_else(rows["scored"], "scored", "rejected")
    if_known = pc.if_else(rows["scored"], "already_scored", "already_rejected")
    is_first = pc.equal(_first_alike(rows, *_SAME_TEXT), np.arange(len(rows)))
    outcome = pc.if_else(is_first, pc.if_else(runs.is_null(), if_new, if_known), "repeated")
    return with_columns(rows, model=model, run=runs.fill_null(run), outcome=outcome)


def _with_reasons(rows: pa.Table) -> pa.Table:
    """Within a file, an id belongs to the first text that can be scored. Other texts with it are rejected."""
    rows = with_columns(rows, is_bad=rows["problem"].is_valid())
    rows = rows.sort_by([(name, "ascending") for name in ("is_bad", "source", "row")])
    owners = rows.take(_first_alike(rows, "id", "source"))
    content = ("text_hash", "context_hash")
    is_duplicate = pc.not_equal(keys(rows, *content), keys(owners, *content))
    duplicate_reason = pc.binary_join_element_wise(
        "another text has this id, in row ",
        pc.if_else(is_duplicate, owners["row"].fill_null(1).cast(pa.string()), None),
        ". Give each its own id, or none with --set essays.columns.id=",
        "",
    )
    reason = pc.coalesce(rows["problem"], duplicate_reason)
    return with_columns(rows, reason=reason, duplicate_id=is_duplicate, scored=reason.is_null())


def updated_index(index: pa.Table, rows: pa.Table, listed: Sequence[str]) -> tuple[pa.Table, pa.Table]:
    """The index in which the rows that `compare` gave are current, and the predictions that they supersede.

    A row replaces the results for its id that have its file or its text. It supersedes those of another file
    only if that has left the input, and not while it is `listed`, even if it cannot be read now.
    """
    is_same = pc.or_(is_among(index, rows, "id", "source"), is_among(index, rows, "id", "text_hash"))
    is_listed = pc.is_in(index["source"], pa.array(listed, pa.string()))
    is_superseded = pc.and_not(is_among(index, rows, "id"), pc.or_(is_same, is_listed))
    is_replaced = pc.or_(is_same, is_superseded)
    earlier = with_columns(index, current=pc.and_not(index["current"], is_replaced))
    earlier = where(earlier, pc.invert(pc.and_(is_replaced, is_among(index, rows, "model"))))
    added = with_columns(where(rows, pc.not_equal(rows["outcome"], "repeated")), current=True)
    return concatenated([earlier, added], _INDEX), _current_predictions(index.filter(is_superseded))


def load_index(attempt: Attempt) -> pa.Table:
    """The previous run's index, or one made from the tables where they are not as that run left them.

    This is also the migration from formats 1 and 2, which have no index and lack some columns. Their
    predictions are staged anew with all columns, as a reader takes those of the first file for the table's.
    """
    stored = attempt.previous_folder / _INDEX_NAME
    if attempt.is_intact:
        return read_table(stored, _INDEX)
    attempt.run.generation = attempt.run.attempt
    is_older_format = not stored.exists()
    # A stalled upload, or a restored file, may have brought erased rows back.
    if is_older_format or attempt.run.erased:
        erased = partial(is_erased, marks=set(attempt.run.erased))
        stage_without(attempt, PREDICTIONS, erased, every_file=is_older_format)
        stage_without(attempt, REJECTED, erased)
    parts = [
        with_columns(read_table(entry.location, _INDEX), scored=table == PREDICTIONS)
        for table in (PREDICTIONS, REJECTED)
        for entry in attempt.files(table)
    ]
    return _index_of(concatenated(parts, _INDEX))


def _index_of(results: pa.Table) -> pa.Table:
    """The index for all predictions and rejects. An id's current results are those of its latest run."""
    results = with_columns(results, duplicate_id=results["duplicate_id"].fill_null(False))
    results = results.sort_by([("duplicate_id", "ascending"), ("run", "descending")])
    results = with_columns(
        results,
        current=pc.equal(results["run"], results["run"].take(_first_alike(results, "id"))),
        author=results["author"].fill_null(_ANY),
        # A file has one text of an id at a time, but may have several duplicates.
        duplicate_text=pc.if_else(results["duplicate_id"], results["text_hash"], ""),
    )
    standing = results.take(pc.unique(_first_alike(results, "model", "id", "source", "duplicate_text")))
    return _loosened(standing).select(_INDEX)


def save_index(attempt: Attempt, before: pa.Table, after: pa.Table) -> None:
    """Store the new index, and stage the writers whose texts it changes. The predictions must be staged."""
    write_table(attempt.folder / _INDEX_NAME, _INDEX, [after])
    old, new = _current_predictions(before), _current_predictions(after)
    # A new generation starts unless this run only adds to the predictions that stand.
    from_earlier_runs = len(new["run"].filter(pc.less(new["run"], attempt.run.number)))
    if len(without(old, new, *PREDICTION_KEY)) or from_earlier_runs != len(old):
        attempt.run.generation = attempt.run.attempt
    _stage_writers(attempt, old, new)


def _stage_writers(attempt: Attempt, old: pa.Table, new: pa.Table) -> None:
    """`old` and `new` are the index's current predictions before and after this run."""
    files, columns = attempt.listed[WRITERS], TABLES[WRITERS]
    new = _with_writers(new)
    kept = []
    if attempt.is_intact:  # Only the writers whose texts have changed are pooled again.
        old = _with_writers(old)
        changed = pa.concat_tables([without(old, new, *_POOLED_TEXT), without(new, old, *_POOLED_TEXT)])
        if len(changed) == 0:
            return
        stored = (_with_writers(read_table(entry.location, columns)) for entry in files)
        kept = [without(writers, changed, "writer") for writers in stored]
        new = where(new, is_among(new, changed, "writer"))
    if files or len(new):
        writers = concatenated([*kept, *_pooled(attempt, new)], columns).sort_by("author")
        # One file, which is replaced in one step, so that a reader finds each writer once.
        write_table(attempt.staged / WRITERS / file_name(1), columns, [writers])


def _with_writers(rows: pa.Table) -> pa.Table:
    """The rows that have an author, with a column `writer` that is the same for all spellings of one."""
    authors = pc.unique(rows["author"])
    writers = pa.array([label_key(author) for author in authors.to_pylist()], pa.string())
    rows = with_columns(rows, writer=writers.take(pc.index_in(rows["author"], authors)))
    return where(rows, rows["writer"].is_valid())


def _pooled(attempt: Attempt, texts: pa.Table) -> Iterator[pa.Table]:
    """The writers' answers. Models may differ in their L1s, so only a writer's latest model counts."""
    by_age = texts.select(["writer", "model", "run"]).sort_by([("run", "descending")])
    latest_model = by_age["model"].take(pc.index_in(texts["writer"], by_age["writer"]))
    texts = where(texts, pc.equal(texts["model"], latest_model))
    for model in pc.unique(latest_model).to_pylist():
        answers = pa.concat_tables(_stored_answers(attempt, where(texts, pc.equal(texts["model"], model))))
        # Pooling makes several copies of the scores, so it takes some of the writers at a time.
        groups = 1 + len(answers) // _TEXTS_POOLED_AT_ONCE
        group_of_text = pc.index_in(answers["writer"], pc.unique(answers["writer"])).to_numpy() % groups
        for group in range(groups):
            writers = writer_answers(answers.filter(group_of_text == group), attempt.run.pooling[model])
            yield with_columns(writers, model=model, run=attempt.run.number)


def _stored_answers(attempt: Attempt, texts: pa.Table) -> Iterator[pa.Table]:
    """The predictions of these rows of the index, with the index's authors: formats 1 and 2 stored none."""
    files, runs = attempt.files(PREDICTIONS), pc.unique(texts["run"]).to_pylist()
    stored = concatenated(read_runs(files, runs, PREDICTION_KEY), PREDICTION_KEY)
    positions = pc.index_in(keys(texts, *PREDICTION_KEY), keys(stored, *PREDICTION_KEY)).to_numpy()
    for rows in read_runs(files, runs, ("reason", "scores", "word_count", "run")):
        here = (positions >= 0) & (positions < len(rows))
        own = texts.select(["author", "writer"]).filter(here)
        yield with_columns(rows.take(positions[here]), author=own["author"], writer=own["writer"])
        positions = positions - len(rows)


def current_after(run_folder: Location) -> pa.Table:
    """The keys of the predictions that were current after a run."""
    return _current_predictions(read_table(run_folder / _INDEX_NAME, (*PREDICTION_KEY, "scored", "current")))


def stage_without(
    attempt: Attempt, table: str, drop: Callable[[pa.Table], pa.Array], *, every_file: bool = False
) -> list[dict[str, Any]]:
    """Stage anew the table's files that have rows for which `drop` is true, and give those rows' IDENTITY."""
    dropped = []
    for file in (entry.location for entry in attempt.files(table)):
        found = [row for rows in read_batches(file, IDENTITY) for row in rows.filter(drop(rows)).to_pylist()]
        if found or every_file:
            kept = (rows.filter(pc.invert(drop(rows))) for rows in read_batches(file, TABLES[table]))
            write_table(attempt.staged / table / file.name, TABLES[table], kept)
            attempt.run.generation = attempt.run.attempt
        dropped += found
    return dropped


def erasure_mark(row: dict[str, Any]) -> str:
    """What is remembered of an erased row. One with no text is told by its file."""
    return fingerprint(row["id"], row["source"] if row["text_hash"] == HASH_OF_NO_TEXT else row["text_hash"])


def is_erased(rows: pa.Table, marks: Set[str]) -> pa.Array:
    """For each row, whether `forget` has erased its text, under this id or another."""
    if not marks:
        return pa.repeat(False, len(rows))
    batches = rows.select(["id", "source", "text_hash"]).to_batches(10_000)
    texts = (row for batch in batches for row in batch.to_pylist())
    found = [erasure_mark(row) in marks or fingerprint(row["text_hash"]) in marks for row in texts]
    return pa.array(found, pa.bool_())


def _current_predictions(index: pa.Table) -> pa.Table:
    return where(index, pc.and_(index["current"], index["scored"]))


def _loosened(results: pa.Table) -> pa.Table:
    """A reject's context is its problem, which another release may have worded differently."""
    return with_columns(results, context_hash=pc.if_else(results["scored"], results["context_hash"], _ANY))


def _first_alike(rows: pa.Table, *columns: str) -> pa.ChunkedArray:
    """For each row, the position of the first row that has the same values in these columns."""
    own = keys(rows, *columns)
    return pc.index_in(own, own)
