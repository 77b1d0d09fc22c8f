"""One run of `predict`: read the changed files, compare their rows with the index, and score what is new.

The texts pass from step to step as Parquet parts in the attempt's folder. The driver holds only their hashes.
The user is told of it through `Summary`: summary.json, the warnings, the last lines and status 3.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nli_spark.corpus.labels import some_of
from nli_spark.model.model import Model
from nli_spark.progress import counted, log, progress
from nli_spark.scheduling.forgetting import repair
from nli_spark.scheduling.inbox import Inbox
from nli_spark.scheduling.index import compare, load_index, save_index, updated_index
from nli_spark.scheduling.ledger import ALARM_NAME, SUMMARY_NAME, Attempt, Ledger
from nli_spark.scheduling.rows import IDENTITY, INPUT_ORDER, lookup_among, schema_of, where, with_columns
from nli_spark.scheduling.tables import PREDICTIONS, REJECTED, ROWS_IN_GROUP, WRITERS
from nli_spark.settings import PredictSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts

_OUTCOMES = ("scored", "rejected", "already_scored", "already_rejected", "repeated")
_SUMMARY_FORMAT = 1
_MOST_FILES_NAMED = 5
# What a next run makes of the same rows.
_IN_NEXT_RUN = {"scored": "already_scored", "rejected": "already_rejected"}


class Alarm(BaseModel):
    """The texts whose rejects gave status 3. It lies in the latest run's folder until they are dealt with."""

    first_run: int  # they are the results of this run and of later ones
    scored: int  # how many of them were not rejected
    reported: bool = False  # whether a job has ended with status 3 for them


@dataclass
class Summary:
    out: Location
    model: str
    started: datetime
    inbox: Inbox
    counts: Counter[str]  # by outcome
    run: int | None = None  # None where the input was as the latest run had left it
    rejected_texts: Counter[str] = field(default_factory=Counter)  # by file, as --max-rejected weighs them
    superseded: int = 0
    too_many_rejects: str | None = None  # the message for status 3
    alarm: Alarm | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def step(self, name: str, title: str) -> Iterator[None]:
        began = time.monotonic()
        with progress(title):
            yield
        self.seconds[name] = round(time.monotonic() - began, 2)

    def judge_rejects(self, attempt: Attempt, rows: pa.Table, settings: PredictSettings) -> None:
        """Raise the alarm if too many new texts are rejected. With no new text, an earlier alarm stands."""
        alarm = Alarm(first_run=attempt.run.number, scored=self.counts["scored"])
        if (attempt.previous_folder / ALARM_NAME).exists():
            earlier = Alarm.model_validate_json((attempt.previous_folder / ALARM_NAME).read_bytes())
            if not earlier.reported or self.counts["scored"] + self.counts["rejected"] == 0:
                alarm = Alarm(first_run=earlier.first_run, scored=earlier.scored + alarm.scored)
        is_reject = pc.is_in(rows["outcome"], pa.array(["rejected", "already_rejected"]))
        rejects = rows.filter(pc.and_(is_reject, pc.greater_equal(rows["run"], alarm.first_run)))
        reasons: dict[str, str] = {}
        for reject in rejects.select(["source", "weight", "reason"]).to_pylist():
            self.rejected_texts[reject["source"]] += reject["weight"]
            reasons.setdefault(reject["source"], reject["reason"])
        for source, texts in self.rejected_texts.most_common(_MOST_FILES_NAMED):
            log.warning("Rejected %s in %s: %s.", counted(texts, "text"), source, reasons[source])
        rejected = self.rejected_texts.total()
        new = rejected + alarm.scored
        if rejected and rejected / new > settings.max_rejected and not settings.accept_rejects:
            about = "" if rejected == len(rejects) else "About "
            files = some_of([source for source, _ in self.rejected_texts.most_common()])
            self.alarm = alarm
            self.too_many_rejects = (
                f"{about}{rejected:,} of {new:,} new texts were rejected, which is more than the share "
                f"{settings.max_rejected} that --max-rejected allows. They are in {files}. "
                f"See {self.out / REJECTED} for why. Correct or remove them, or give --accept-rejects once."
            )

    def warn_of_superseded(self, texts: pa.Table) -> None:
        self.superseded = len(texts)
        if self.superseded:
            log.warning(
                "Warning: %s of %s superseded, as the file has left the input and another has the same ids. "
                "If these are no revisions, give each text its own id, or none with --set essays.columns.id=",
                counted(len(texts), "text"),
                some_of(sorted(pc.unique(texts["source"]).to_pylist())),
            )

    def store_alarm(self, *, reported: bool) -> None:
        file = self.inbox.record_folder / ALARM_NAME
        if self.alarm:
            file.write_json(self.alarm.model_dump() | {"reported": reported})
        else:
            file.delete()

    def save(self) -> None:
        total = round((datetime.now(UTC) - self.started).total_seconds(), 2)
        content = {
            "format_version": _SUMMARY_FORMAT,
            "status": "too_many_rejects" if self.too_many_rejects else "success",
            "run": self.run,
            "model": self.model,
            "started": self.started.isoformat(timespec="seconds"),
            "counts": {"input": self.counts.total()} | {name: self.counts[name] for name in _OUTCOMES},
            "rejected_texts": self.rejected_texts.total(),
            "superseded": self.superseded,
            "erased": self.inbox.erased.total(),
            "unfinished_files": self.inbox.unfinished_files,
            "files": {"listed": len(self.inbox.files), "read": len(self.inbox.changed_files)},
            "seconds": {**self.seconds, "total": total},
        }
        (self.out / SUMMARY_NAME).write_json(content)

    def describe(self) -> str:
        shown = [name for name in _OUTCOMES if self.counts[name] or name in ("scored", "rejected")]
        counts = ", ".join(f"{self.counts[name]:,} {name.replace('_', ' ')}" for name in shown)
        lines = [f"Texts: {self.counts.total():,} in the input, {counts}"]
        if erased := self.inbox.erased.total():
            lines.append(f"Left out: {counted(erased, 'text')} that forget has erased")
        if unfinished := self.inbox.unfinished_files:
            lines.append(f"Still being written, and left for the next run: {some_of(unfinished)}")
        lines.append(f"Predictions are in {self.out / PREDICTIONS}")
        if (self.out / WRITERS).exists():
            lines.append(f"The answers for whole writers are in {self.out / WRITERS}")
        if self.rejected_texts:
            lines.append(f"Rejects, with their reasons, are in {self.out / REJECTED}")
        return "\n".join(lines)


def score_what_is_new(runner: Runner, model: Model, ledger: Ledger) -> Summary:
    """Add a run to the ledger, unless nothing has changed."""
    summary = ledger.add_run(partial(_prepare, runner, model, ledger.out, datetime.now(UTC)))
    repair(ledger)
    return summary


def _prepare(runner: Runner, model: Model, out: Location, started: datetime, attempt: Attempt) -> Summary:
    """Stage the run, and give its summary."""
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
