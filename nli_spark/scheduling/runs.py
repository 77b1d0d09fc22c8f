"""One run of `predict`: read the changed files, compare their rows with the index, and score what is new.

The texts pass from step to step as Parquet parts in the attempt's folder. The driver holds only their hashes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.model.model import Model
from nli_spark.progress import counted
from nli_spark.scheduling.forgetting import repair
from nli_spark.scheduling.inbox import Inbox
from nli_spark.scheduling.index import compare, load_index, save_index, updated_index
from nli_spark.scheduling.ledger import ALARM_NAME, Attempt, Ledger
from nli_spark.scheduling.rows import IDENTITY, INPUT_ORDER, lookup_among, schema_of, where, with_columns
from nli_spark.scheduling.summary import Summary
from nli_spark.scheduling.tables import PREDICTIONS, REJECTED, ROWS_IN_GROUP
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts

# What a next run makes of the same rows.
_IN_NEXT_RUN = {"scored": "already_scored", "rejected": "already_rejected"}


def score_what_is_new(runner: Runner, model: Model, ledger: Ledger) -> Summary:
    """Add a run to the ledger, unless nothing has changed."""
    summary = ledger.add_run(partial(_stage_run, runner, model, ledger.out, datetime.now(UTC)))
    repair(ledger)
    return summary


def _stage_run(runner: Runner, model: Model, out: Location, started: datetime, attempt: Attempt) -> Summary:
    """Write the run's files into the attempt, and give its summary."""
    run = attempt.run
    inbox = Inbox(model, attempt)
    summary = Summary(out, model.fingerprint, started, inbox, counts=Counter(run.counts))
    # The alarm records too many rejects. While it stands, even an unchanged input is judged again.
    if inbox.is_unchanged and not (attempt.previous_folder / ALARM_NAME).exists():
        attempt.is_needed = False
        return summary

    with summary.step("read", "Reading new and changed files"):
        rows = inbox.read(runner)
    with summary.step("compare", "Comparing with earlier runs"):
        index = load_index(attempt)
        rows = compare(rows, index, model.fingerprint, run.number)
    summary.counts = Counter(rows["outcome"].to_pylist())
    summary.judge_rejects(attempt, rows, model.settings.predict)
    if inbox.is_unchanged:  # The files that were read had only been touched.
        attempt.is_needed = False
        return summary

    if count := summary.counts["scored"]:
        with summary.step("score", f"Scoring {counted(count, 'text')}"):
            new = where(rows, pc.equal(rows["outcome"], "scored"))
            _stage(attempt, PREDICTIONS, model, _answers(runner, model, inbox.texts, new))
    if summary.counts["rejected"]:
        _stage(attempt, REJECTED, model, rows.filter(pc.equal(rows["outcome"], "rejected")).to_batches())
    for table in PREDICTIONS, REJECTED:
        if not attempt.files(table):  # A table can be read only if it has a file.
            attempt.add(table, [])
    updated, superseded = updated_index(index, rows, [file.source for file in inbox.files])
    summary.warn_of_superseded(superseded)

    summary.run = run.number
    run.setup = inbox.setup
    run.counts = dict(Counter(_IN_NEXT_RUN.get(name, name) for name in summary.counts.elements()))
    run.pooling[model.fingerprint] = model.pooling()
    save_index(attempt, index, updated)
    summary.store_alarm(reported=False)
    return summary


def _answers(runner: Runner, model: Model, texts: Location, new: pa.Table) -> Iterator[pa.RecordBatch]:
    """The IDENTITY and the verdict of each of the `texts` that is among the `new` rows, in any order."""
    is_new = lookup_among(new, "source", "row", "id", "problem")
    answers = texts.parent / "answers"
    try:
        model.scorer.answer_table(
            runner, texts, answers, schema_of(IDENTITY), lambda batch: batch.filter(is_new(batch))
        )
    finally:
        # A model's files are read late. If it was trained anew meanwhile, that explains any failure.
        model.require_unchanged()
    return read_parts(answers)


def _stage(attempt: Attempt, table: str, model: Model, batches: Iterable[pa.RecordBatch]) -> None:
    of_run = {"model": model.fingerprint, "run": attempt.run.number, "time": datetime.now(UTC)}
    attempt.add(table, (with_columns(rows.sort_by(INPUT_ORDER), **of_run) for rows in _row_groups(batches)))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The same rows, gathered into tables that are large enough to store well."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        waiting.append(batch)
        if sum(map(len, waiting)) >= ROWS_IN_GROUP:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)
