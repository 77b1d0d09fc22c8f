"""A job's process and its JVM: which has started the other, and ending the job at once when the JVM fails."""

import os
import re
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from nli_spark.errors import SetupError, TemporaryError
from nli_spark.storage.scratch import scratch_folder

_SECONDS_BETWEEN_LOOKS = 0.5
# What Java makes of a character's bytes, where its locale has only ASCII.
_GARBLED = ("??", "\ufffd")
OUT_OF_MEMORY = (
    "Spark ran out of memory. Give its driver more with --set spark.driver_memory=8g, or under a bare "
    "spark-submit with --driver-memory. On a cluster, its executors may need --executor-memory."
)
# The error of a task on an executor follows the words "Lost task" on its line, and Spark retries the task.
_DRIVER_OUT_OF_MEMORY = re.compile(rb"^(Exception.*)?java\.lang\.OutOfMemoryError", re.MULTILINE)


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def end_with_spark_submit() -> None:
    """A signal to spark-submit ends only its JVM, and a driver that lived on would keep its locks."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def check_locale(arguments: Sequence[str], paths: Sequence[str]) -> None:
    """Refuse flags that the JVM has garbled, and paths that it would."""
    garbled = [word for word in arguments if any(mark in word for mark in _GARBLED)]
    if not (doubtful := [*garbled, *(path for path in paths if not path.isascii())]):
        return
    from nli_spark.spark import jvm

    if jvm.connect().java.lang.System.getProperty("sun.jnu.encoding") in ("ANSI_X3.4-1968", "US-ASCII"):
        raise SetupError(
            f"spark-submit runs in a locale that has only ASCII, and cannot handle {doubtful[0]}. "
            "Put LC_ALL=C.UTF-8 before the command."
        )


@contextmanager
def watching(has_lost_its_jvm: Callable[[], bool], log_file: Path) -> Iterator[None]:
    """In this block, a failure of the JVM ends the process with one message and status 1.

    Spark lets a thread that is out of memory die, and then waits for it for ever. It only logs the error.
    """
    ended = threading.Event()

    def watch() -> None:
        bytes_read = 0
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            is_lost, logged = has_lost_its_jvm(), b""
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
