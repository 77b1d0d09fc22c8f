"""What the user is told of a run of `predict`: summary.json, the warnings, the last lines and status 3."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nli_spark.corpus.labels import some_of
from nli_spark.progress import counted, log, progress
from nli_spark.scheduling.inbox import Inbox
from nli_spark.scheduling.ledger import ALARM_NAME, SUMMARY_NAME, Attempt
from nli_spark.scheduling.tables import PREDICTIONS, REJECTED, WRITERS
from nli_spark.settings import PredictSettings
from nli_spark.storage.location import Location

_OUTCOMES = ("scored", "rejected", "already_scored", "already_rejected", "repeated")
_SUMMARY_FORMAT = 1
_MOST_FILES_NAMED = 5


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
            # An alarm that no job has reported, as after a crash, counts together with the new texts.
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
