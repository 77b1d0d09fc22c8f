"""The table `writers`: one answer for each author, pooled from their current predictions."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import label_key
from nli_spark.model.verdicts import writer_answers
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.rows import (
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
    TABLES,
    WRITERS,
    file_name,
    read_runs,
    read_table,
    write_table,
)

_TEXTS_POOLED_AT_ONCE = 20_000


def stage_writers(attempt: Attempt, old: pa.Table, new: pa.Table) -> None:
    """`old` and `new` are the index's current predictions before and after this run."""
    files, columns, kept = attempt.listed[WRITERS], TABLES[WRITERS], []
    new = _with_writers(new)
    if attempt.is_intact:  # Only the writers whose texts have changed are pooled again.
        old, text = _with_writers(old), (*PREDICTION_KEY, "author")
        changed = pa.concat_tables([without(old, new, *text), without(new, old, *text)])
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
