"""Keeping the work folder bounded: stages that no job has needed for a while, and old logs, are removed."""

import re
import time
from contextlib import suppress

from nli_spark.storage.location import Entry, Location
from nli_spark.storage.stages import DONE_NAME

KEPT_LOGS = 100
_RUN_ID = r"\d{8}T\d{12}Z-[0-9a-f]{8}"
# The folder may hold a user's files too, so only what has our very names is touched.
_LOG = re.compile(rf"nli-spark-\w+-{_RUN_ID}\.log")
_STAGE = re.compile(r".+-[0-9a-f]{16}")
_ATTEMPT = re.compile(_RUN_ID)
_SECONDS_IN_A_DAY = 24 * 60 * 60


def remove_old_logs(folder: Location, days: float) -> None:
    """Keep the newest KEPT_LOGS, for at most this many days."""
    with suppress(OSError):
        logs = [entry for entry in folder.children() if _LOG.fullmatch(entry.location.name)]
        for rank, entry in enumerate(sorted(logs, key=lambda entry: -entry.modified)):
            if rank >= KEPT_LOGS or _is_older(entry, days):
                with suppress(OSError):
                    entry.location.delete()


def remove_unused_stages(work: Location, days: float) -> None:
    """Remove the stages that no job has used for this many days, and killed attempts of that age."""
    # Cleaning is no reason for a job to fail, and another run may be at it too.
    with suppress(OSError):
        for stage in work.children():
            if stage.is_dir and _STAGE.fullmatch(stage.location.name):
                for folder in _unused_parts(stage.location, days):
                    folder.delete()


def _unused_parts(stage: Location, days: float) -> list[Location]:
    inside = stage.children()
    if not all(_ATTEMPT.fullmatch(entry.location.name) for entry in inside if entry.is_dir):
        return []
    # Files alone have times in an object store. Each attempt has one that marks its start.
    attempts = [entry.location for entry in inside if entry.is_dir]
    old = [attempt for attempt in attempts if _has_only_old_files(attempt, days)]
    marks = [entry for entry in inside if not entry.is_dir]
    if old and old == attempts and all(_is_older(mark, days) for mark in marks):
        return [stage]
    return [attempt for attempt in old if not (attempt / DONE_NAME).exists()]


def _has_only_old_files(folder: Location, days: float) -> bool:
    files = [entry for entry in folder.children() if not entry.is_dir]
    return bool(files) and all(_is_older(file, days) for file in files)


def _is_older(entry: Entry, days: float) -> bool:
    return time.time() - entry.modified > days * _SECONDS_IN_A_DAY
