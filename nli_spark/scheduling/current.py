"""What each run derives from all results so far: the index of `changes.py`, and the table of writers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import label_key
from nli_spark.model.verdicts import VERDICT_SCHEMA, WRITER_SCHEMA, writer_answers
from nli_spark.scheduling.changes import (
    INDEX_SCHEMA,
    PREDICTION_KEY,
    PREDICTION_KEY_SCHEMA,
    current_predictions,
    index_of,
    is_erased,
)
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.tables import (
    PREDICTIONS,
    RESULT_SCHEMAS,
    RUN_FIELDS,
    WRITERS,
    concatenated,
    file_name,
    first_run,
    is_among,
    keys,
    read_batches,
    read_table,
    where,
    with_columns,
    with_constants,
    without,
    write_table,
)
from nli_spark.storage.location import Location

INDEX_NAME = "index.parquet"
_WRITERS_SCHEMA = pa.schema([*WRITER_SCHEMA, *RUN_FIELDS[:2]])
_POOLED_SCHEMA = pa.schema(map(VERDICT_SCHEMA.field, ("reason", "scores", "word_count")))
_TEXTS_POOLED_AT_ONCE = 20_000


def load_index(attempt: Attempt) -> pa.Table:
    """The previous run's index, or one made from the tables where they are not as that run left them.

    This is also the migration from formats 1 and 2, which have no index and lack some columns. Their
    predictions are staged anew with all columns, as a reader takes those of the first file for the table's.
    """
    stored = attempt.previous_folder and attempt.previous_folder / INDEX_NAME
    is_older_format = stored is None or not stored.exists()
    if stored and attempt.is_intact:
        return read_table(stored, INDEX_SCHEMA)
    attempt.start_generation()
    # A stalled upload, or a restored file, may have brought erased rows back.
    erased = partial(is_erased, marks=set(attempt.run.erased))
    results = []
    for table in RESULT_SCHEMAS:
        parts = []
        for entry in attempt.listed[table]:
            rows = read_table(entry.location, INDEX_SCHEMA)
            parts.append(rows.filter(pc.invert(erased(rows))))
            if len(parts[-1]) < len(rows) or (is_older_format and table == PREDICTIONS):
                stage_without(attempt, table, entry.location, erased)
        results.append(concatenated(parts, INDEX_SCHEMA))
    return index_of(*results)


def stage_without(attempt: Attempt, table: str, file: Location, drop: Callable[[pa.Table], pa.Array]) -> None:
    """Stage a file of `predictions` or `rejected` anew, without the rows for which `drop` is true."""
    schema = RESULT_SCHEMAS[table]
    kept = (rows.filter(pc.invert(drop(rows))) for rows in read_batches(file, schema))
    if table == PREDICTIONS:
        kept = (_with_best_guess(rows) for rows in kept)
    write_table(attempt.staged / table / file.name, schema, kept)


def _with_best_guess(predictions: pa.Table) -> pa.Table:
    """A row of format 1 or 2, which has no `word_count`, has its best guess only in `top`."""
    is_older = predictions["word_count"].is_null()
    best = pc.if_else(is_older, pc.list_element(predictions["top"], 0), predictions["best_guess"])
    return with_columns(predictions, {"best_guess": best})


def save_index(attempt: Attempt, before: pa.Table, after: pa.Table) -> None:
    """Store the new index, and stage the writers whose texts it changes. The predictions must be staged."""
    write_table(attempt.folder / INDEX_NAME, INDEX_SCHEMA, [after])
    old, new = current_predictions(before), current_predictions(after)
    # A new generation starts unless this run only adds to the predictions that stand.
    from_earlier_runs = len(new["run"].filter(pc.less(new["run"], attempt.run.number)))
    if len(without(old, new, *PREDICTION_KEY)) or from_earlier_runs != len(old):
        attempt.start_generation()

    files, kept = [entry.location for entry in attempt.listed[WRITERS]], []
    new = _with_writers(new)
    if attempt.is_intact:  # Only the writers whose texts have changed are pooled again.
        old, text = _with_writers(old), (*PREDICTION_KEY, "author")
        changed = pa.concat_tables([without(old, new, *text), without(new, old, *text)])
        if len(changed) == 0:
            return
        stored = (_with_writers(read_table(file, _WRITERS_SCHEMA)) for file in files)
        kept = [without(writers, changed, "writer") for writers in stored]
        new = where(new, is_among(new, changed, "writer"))
    if files or len(new):
        writers = concatenated([*kept, *_pooled(attempt, new)], _WRITERS_SCHEMA).sort_by("author")
        # One file, which is replaced in one step, so that a reader finds each writer once.
        write_table(attempt.staged / WRITERS / file_name(1), _WRITERS_SCHEMA, [writers])


def _with_writers(rows: pa.Table) -> pa.Table:
    """The rows that have an author, with a column `writer` that is the same for all spellings of one."""
    authors = pc.unique(rows["author"])
    writers = pa.array([label_key(author) for author in authors.to_pylist()], pa.string())
    rows = rows.append_column("writer", writers.take(pc.index_in(rows["author"], authors)))
    return where(rows, rows["writer"].is_valid())


def _pooled(attempt: Attempt, texts: pa.Table) -> Iterator[pa.Table]:
    """The writers' answers. Models may differ in their L1s, so only a writer's latest model counts."""
    by_age = texts.select(["writer", "model", "run"]).sort_by([("run", "descending")])
    latest_model = by_age["model"].take(pc.index_in(texts["writer"], by_age["writer"]))
    for model in pc.unique(latest_model).to_pylist():
        own = pc.and_(pc.equal(texts["model"], model), pc.equal(latest_model, model))
        answers = pa.concat_tables(_stored_answers(attempt, where(texts, own)))
        # Pooling makes several copies of the scores, so it takes some of the writers at a time.
        groups = 1 + len(answers) // _TEXTS_POOLED_AT_ONCE
        group_of_text = pc.index_in(answers["writer"], pc.unique(answers["writer"])).to_numpy() % groups
        for group in range(groups):
            writers = writer_answers(answers.filter(group_of_text == group), attempt.run.pooling[model])
            yield with_constants(writers, {"model": model, "run": attempt.run.number})


def _stored_answers(attempt: Attempt, texts: pa.Table) -> Iterator[pa.Table]:
    """The predictions of these rows of the index, with their writers. Only their runs' files are read."""
    files = [entry.location for entry in attempt.files(PREDICTIONS)]
    file_of_text = np.searchsorted([first_run(file) for file in files], texts["run"].to_numpy(), "right") - 1
    for number in np.unique(file_of_text):
        own, file = where(texts, file_of_text == number), files[number]
        stored_keys = keys(read_table(file, PREDICTION_KEY_SCHEMA), *PREDICTION_KEY)
        positions = pc.index_in(keys(own, *PREDICTION_KEY), stored_keys).to_numpy()
        own, start = own.select(["author", "writer"]), 0
        for rows in read_batches(file, _POOLED_SCHEMA):
            here = (start <= positions) & (positions < start + len(rows))
            writers = {name: own[name].filter(here) for name in own.schema.names}
            yield with_columns(rows.take(positions[here] - start), writers)
            start += len(rows)
