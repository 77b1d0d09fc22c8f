"""Progress as plain lines, which read the same in a terminal, under spark-submit and in cron's mail."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("nli_spark")

_SECONDS_BETWEEN_LINES = 15.0
_LOOKS_BETWEEN_LINES = 15
# Steps that run side by side have a thread each, and only a thread's innermost step reports.
_open_steps: dict[int, list[str]] = {}


@contextmanager
def progress(title: str, share_done: Callable[[], float | None] | None = None) -> Iterator[None]:
    """Log a step that takes time: its start, the share that is done with the time that is left, and its end.

    `share_done` gives a number from 0 to 1. Without it, the share is that of the running Spark job's tasks.
    """
    started = time.monotonic()
    ended = threading.Event()
    steps = _open_steps.setdefault(threading.get_ident(), [])
    depth = len(steps) + 1
    looks = 0

    def report() -> None:
        nonlocal looks
        share_since = started
        jobs: set[int] = set()  # those that Spark was running at the last look
        while not ended.wait(_SECONDS_BETWEEN_LINES / _LOOKS_BETWEEN_LINES):
            looks += 1
            if looks == 1:
                log.info("%s ...", title)
            if len(steps) > depth:
                continue
            now = time.monotonic()
            tracker = None if share_done else _status_tracker()
            earlier_jobs = jobs
            jobs = set(tracker.getActiveJobsIds() if tracker else ())
            if tracker and not jobs & earlier_jobs:
                share_since = now
            if looks % _LOOKS_BETWEEN_LINES == 0:
                share = share_done() if share_done else _share_of_tasks(tracker, jobs)
                outlook = describe_share(share, now - share_since)
                log.info("%s: %s%s", title, describe_seconds(now - started), outlook)

    steps.append(title)
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
        steps.remove(title)
    if looks:
        log.info("%s: done in %s", title, describe_seconds(time.monotonic() - started))


def current_step() -> str | None:
    """The titles of this thread's open steps, from the outermost in."""
    return ": ".join(_open_steps.get(threading.get_ident(), [])) or None


def counted(count: int, noun: str) -> str:
    """As in "1 text" and "1,200 texts"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def describe_share(share: float | None, seconds: float) -> str:
    """The time left supposes that the rest goes at the pace of the `seconds` so far."""
    if share is None:
        return ""
    if share <= 0 or seconds <= 0:
        return f", {int(share * 100)}% done"
    share = min(share, 0.99)
    return f", {int(share * 100)}% done, about {describe_seconds(max(seconds * (1 - share) / share, 1))} left"


def describe_seconds(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min {whole % 60} s"
    return f"{whole // 3600} h {whole % 3600 // 60} min"


def _share_of_tasks(tracker: Any, jobs: set[int]) -> float | None:
    if not jobs:
        return None
    ids = {stage for job in map(tracker.getJobInfo, jobs) if job for stage in job.stageIds}
    stages = [stage for stage in map(tracker.getStageInfo, ids) if stage]
    begun = [stage.stageId for stage in stages if stage.numActiveTasks or stage.numCompletedTasks]
    if not begun:
        return None
    # A stage before the first that has begun is skipped: an earlier job left its result.
    needed = [stage for stage in stages if stage.stageId >= min(begun)]
    return sum(stage.numCompletedTasks for stage in needed) / sum(stage.numTasks for stage in needed)


def _status_tracker() -> Any:
    # Importing PySpark takes longer than a small job does, and another thread may be half way through it.
    session = getattr(sys.modules.get("pyspark.sql"), "SparkSession", None)
    if session is None:
        return None
    from pyspark.errors import PySparkRuntimeError

    try:
        return session.active().sparkContext.statusTracker()
    except PySparkRuntimeError:  # Spark has not started.
        return None
