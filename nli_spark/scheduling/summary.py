"""What a run of `predict` tells its user: summary.json, the warnings and the last lines."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nli_spark.progress import log, progress
from nli_spark.scheduling.ledger import SUMMARY_NAME
from nli_spark.scheduling.schema import PREDICTIONS, REJECTED, Outcome
from nli_spark.scheduling.triage import Findings
from nli_spark.storage.location import Location

_FORMAT_VERSION = 1
_MOST_NAMED = 5


@dataclass
class Summary:
    out: Location
    model: str
    run: int | None = None  # unset where the input was as the latest run had left it
    found: Findings = field(default_factory=Findings)
    too_many_rejects: str | None = None  # the message for status 3
    files: int = 0
    files_read: int = 0
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def counts(self) -> dict[str, int]:
        return {outcome.value: self.found.counts[outcome] for outcome in Outcome}

    @contextmanager
    def step(self, name: str, title: str) -> Iterator[None]:
        began = time.monotonic()
        with progress(title):
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - began, 2)

    def rejects_beyond(self, allowed_share: float) -> str | None:
        """A message, if more than this share of the new texts is rejected."""
        rejected = self.found.rejected_texts.total()
        new = rejected + self.found.counts[Outcome.SCORED]
        if new == 0 or rejected / new <= allowed_share:
            return None
        about = "" if rejected == self.found.counts[Outcome.REJECTED] else "About "
        files = some_of([source for source, _ in self.found.rejected_texts.most_common()])
        return (
            f"{about}{rejected:,} of {new:,} new texts were rejected, which is more than the share "
            f"{allowed_share} that --max-rejected allows. They are in {files}. "
            f"See {self.out / REJECTED} for why."
        )

    def log_warnings(self) -> None:
        found = self.found
        for source, texts in found.rejected_texts.most_common(_MOST_NAMED):
            log.warning("Rejected %s in %s: %s.", counted(texts, "text"), source, found.first_reasons[source])
        if found.superseded:
            log.warning(
                "Warning: %s superseded, as files share ids: %s. Only one text of an id is current. "
                "If these are no revisions, give each text its own id, or none with --set essays.columns.id=",
                counted(found.superseded, "text"),
                some_of(sorted(found.rival_files)),
            )

    def save(self) -> None:
        total = round((datetime.now(UTC) - self.started).total_seconds(), 2)
        content = {
            "format_version": _FORMAT_VERSION,
            "status": "too_many_rejects" if self.too_many_rejects else "success",
            "run": self.run,
            "model": self.model,
            "started": self.started.isoformat(timespec="seconds"),
            "counts": {"input": self.found.counts.total(), **self.counts},
            "rejected_texts": self.found.rejected_texts.total(),
            "superseded": self.found.superseded,
            "files": {"listed": self.files, "read": self.files_read},
            "seconds": {**self.seconds, "total": total},
        }
        (self.out / SUMMARY_NAME).write_json(content)

    def describe(self) -> str:
        counts = ", ".join(
            f"{count:,} {name.replace('_', ' ')}"
            for name, count in self.counts.items()
            if count or name in (Outcome.SCORED, Outcome.REJECTED)
        )
        lines = [
            f"Texts: {self.found.counts.total():,} in the input, {counts}",
            f"Predictions are in {self.out / PREDICTIONS}",
        ]
        if self.found.counts[Outcome.REJECTED]:
            lines.append(f"Rejects, with their reasons, are in {self.out / REJECTED}")
        return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
