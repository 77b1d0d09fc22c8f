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
_open_steps: dict[int, list[tuple[str, object]]] = {}


@contextmanager
def progress(title: str, share_done: Callable[[], float | None] | None = None) -> Iterator[None]:
    """Log a step that takes time: its start, the share that is done with the time that is left, and its end.

    `share_done` gives a number from 0 to 1. Without it, the share is that of the running Spark job's tasks.
    """
    started = time.monotonic()
    ended, announced = threading.Event(), threading.Event()
    steps = _open_steps.setdefault(threading.get_ident(), [])

    def report() -> None:
        looks, jobs, share_since = 0, _SparkJobs(), started
        while not ended.wait(_SECONDS_BETWEEN_LINES / _LOOKS_BETWEEN_LINES):
            looks, now = looks + 1, time.monotonic()
            if looks == 1:
                log.info("%s ...", title)
                announced.set()
            if steps[-1:] != [(title, ended)]:
                continue
            if share_done is None and jobs.have_changed():
                share_since = now
            if looks % _LOOKS_BETWEEN_LINES == 0:
                outlook = describe_share((share_done or jobs.share_done)(), now - share_since)
                log.info("%s: %s%s", title, describe_seconds(now - started), outlook)

    steps.append((title, ended))
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
        steps.remove((title, ended))
    if announced.is_set():
        log.info("%s: done in %s", title, describe_seconds(time.monotonic() - started))


def current_step() -> str | None:
    """The titles of this thread's open steps, from the outermost in."""
    return ": ".join(title for title, _ in _open_steps.get(threading.get_ident(), [])) or None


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


class _SparkJobs:
    """The Spark jobs that were running at the last look."""

    def __init__(self) -> None:
        self._ids: set[int] = set()

    def have_changed(self) -> bool:
        tracker = _status_tracker()
        earlier, self._ids = self._ids, set(tracker.getActiveJobsIds()) if tracker else set()
        return not earlier & self._ids

    def share_done(self) -> float | None:
        tracker = _status_tracker()
        if tracker is None:
            return None
        ids = {stage for job in map(tracker.getJobInfo, self._ids) if job for stage in job.stageIds}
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
