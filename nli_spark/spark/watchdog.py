"""Ending a job at once when its JVM dies or runs out of memory.

Spark lets a thread that is out of memory die, and then waits for it for ever. All it does is log the error.
"""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from nli_spark.errors import TemporaryError
from nli_spark.spark.session import LazySession
from nli_spark.storage.scratch import scratch_folder

OUT_OF_MEMORY = (
    "Spark ran out of memory. Give its driver more with --set spark.driver_memory=8g, or under a bare "
    "spark-submit with --driver-memory. On a cluster, its executors may need --executor-memory."
)
_SECONDS_BETWEEN_LOOKS = 0.5
# The error of a task on an executor follows the words "Lost task" on its line, and Spark retries the task.
_DRIVER_OUT_OF_MEMORY = re.compile(rb"^(Exception.*)?java\.lang\.OutOfMemoryError", re.MULTILINE)


@contextmanager
def watching(session: LazySession, log_file: Path) -> Iterator[None]:
    """In this block, a failure of the JVM ends the process with one message and status 1."""
    ended = threading.Event()

    def watch() -> None:
        bytes_read = 0
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            is_lost, logged = session.has_lost_its_jvm(), b""
            with suppress(OSError), log_file.open("rb") as log:
                log.seek(bytes_read)
                logged = log.read().rpartition(b"\n")[0]
            bytes_read += len(logged)
            if _DRIVER_OUT_OF_MEMORY.search(logged):
                _end_job(OUT_OF_MEMORY)
            if is_lost:
                _end_job(f"Spark's JVM has died, perhaps killed for lack of memory. Its log is {log_file}")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _end_job(message: str) -> NoReturn:
    from nli_spark.spark import jvm

    print(f"failed: {message}", file=sys.stderr, flush=True)
    jvm.kill()
    shutil.rmtree(scratch_folder(), ignore_errors=True)
    # An exception would not reach a main thread that waits for the JVM. Outputs are made to survive a kill.
    os._exit(TemporaryError.exit_status)
