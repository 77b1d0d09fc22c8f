"""The Spark session of a job, and a watch on its JVM. PySpark is imported only once a step asks for it."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from nli_spark.errors import SetupError, TemporaryError
from nli_spark.progress import current_step
from nli_spark.settings import Settings
from nli_spark.storage.location import Location, StorePath, store_openers
from nli_spark.storage.scratch import scratch_folder

if TYPE_CHECKING:
    from subprocess import Popen

    from pyspark.sql import SparkSession

# Whether spark-submit has started this process, which then has that JVM as its parent.
IS_SUBMITTED = "PYSPARK_GATEWAY_PORT" in os.environ
_PARENT = os.getppid()
_SECONDS_BETWEEN_LOOKS = 0.5
# What Java makes of a character's bytes, where its locale has only ASCII.
_GARBLED = ("??", "\ufffd")
OUT_OF_MEMORY = (
    "Spark ran out of memory. Give its driver more with --set spark.driver_memory=8g, or under a bare "
    "spark-submit with --driver-memory. On a cluster, its executors may need --executor-memory."
)
_HAS_DIED = "Spark's JVM has died, perhaps killed for lack of memory."
# The error of a task on an executor follows the words "Lost task" on its line, and Spark retries the task.
_DRIVER_OUT_OF_MEMORY = re.compile(rb"^(Exception.*)?java\.lang\.OutOfMemoryError", re.MULTILINE)


class LazySession:
    """Call it for the job's session, which starts at the first call."""

    def __init__(self, name: str, settings: Settings, log_file: Path) -> None:
        self._name, self._settings, self._log_file = name, settings, log_file
        self._spark: SparkSession | None = None
        self._own_jvm: Popen[bytes] | None = None
        self._lock = threading.Lock()

    def __call__(self) -> SparkSession:
        from nli_spark.spark import jvm, launch

        with self._lock:
            if self._spark is None:
                with suppress(OSError):
                    Location(str(self._log_file.parent)).make_private_folder()
                if not (jvm.is_running() or IS_SUBMITTED):
                    launch.start_jvm(self._settings, self._log_file)
                self._own_jvm = jvm.own_process()
                self._spark = launch.start_session(self._name, self._settings, self._log_file)
        # Spark's UI and its event log then name each job after the step that has started it.
        self._spark.sparkContext.setJobDescription(current_step() or self._name)
        return self._spark

    def close(self) -> None:
        if self._spark is not None:
            # A JVM that has died cannot be stopped, and the job has its own error to tell of.
            with suppress(Exception):
                self._spark.stop()

    @contextmanager
    def serving_a_job(self) -> Iterator[None]:
        """In this block, this session reaches the stores, and a failure of its JVM ends the process."""
        ended = threading.Event()
        threading.Thread(target=self._watch, args=[ended], daemon=True).start()
        try:
            with reaching_stores_through(self):
                yield
        finally:
            ended.set()
            self.close()

    def _watch(self, ended: threading.Event) -> None:
        bytes_read = 0
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            # A signal to spark-submit ends only its JVM, and a driver that lived on would keep its locks.
            if IS_SUBMITTED and os.getppid() != _PARENT:
                os.kill(os.getpid(), signal.SIGTERM)
            has_died = self._own_jvm is not None and self._own_jvm.poll() is not None
            # Spark lets a thread that is out of memory die and waits for it for ever. It only logs the error.
            with suppress(OSError), self._log_file.open("rb") as log:
                log.seek(bytes_read)
                whole_lines = log.read().rpartition(b"\n")[0]
                bytes_read += len(whole_lines)
                if _DRIVER_OUT_OF_MEMORY.search(whole_lines):
                    self._end_job(OUT_OF_MEMORY)
            if has_died:
                self._end_job(f"{_HAS_DIED} Its log is {self._log_file}")

    def _end_job(self, message: str) -> NoReturn:
        print(f"failed: {message}", file=sys.stderr, flush=True)
        if self._own_jvm:
            self._own_jvm.kill()  # One that is out of memory may never end by itself.
        shutil.rmtree(scratch_folder(), ignore_errors=True)
        # An exception would not reach a main thread that waits for the JVM. Outputs survive a kill.
        os._exit(TemporaryError.exit_status)


def find_or_start_session(settings: Settings | None = None) -> SparkSession:
    """The program's own session, checked, or else a new one, which lasts as long as the program."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        spark = SparkSession.active()
    except PySparkRuntimeError:
        return LazySession("api", settings or Settings(), Path(os.devnull))()
    check_session(spark)
    return spark


def check_session(spark: object, *, needed_for: str | None = None) -> None:
    """Refuse a session that we cannot run on. `needed_for` names a step that Spark Connect cannot run."""
    from pyspark.sql import SparkSession

    from nli_spark.spark import jvm, versions

    if needed_for:
        jvm.require_classic(spark, needed_for)
    if jvm.is_connect(spark):
        return
    if not isinstance(spark, SparkSession):
        raise SetupError(f"A SparkSession is needed, and a {type(spark).__name__} was given.")
    if jvm.context(spark).isStopped():
        raise SetupError("This Spark session has been stopped. Start a new one, and pass that.")
    versions.check_java(spark.version, jvm.java_version())


def check_locale(arguments: Sequence[str], paths: Sequence[str]) -> None:
    """Refuse flags that spark-submit's JVM has garbled, and paths that it would."""
    garbled = [word for word in arguments if any(mark in word for mark in _GARBLED)]
    doubtful = garbled + [path for path in paths if not path.isascii()]
    if not (IS_SUBMITTED and doubtful):
        return
    from nli_spark.spark import jvm

    if jvm.connect().java.lang.System.getProperty("sun.jnu.encoding") in ("ANSI_X3.4-1968", "US-ASCII"):
        raise SetupError(
            f"spark-submit runs in a locale that has only ASCII, and cannot handle {doubtful[0]}. "
            "Put LC_ALL=C.UTF-8 before the command."
        )


@contextmanager
def reaching_stores_through(session: Callable[[], SparkSession]) -> Iterator[None]:
    """In this block, a path that is not local calls `session`, which may start Spark."""
    store_openers.append(partial(_store_path, session))
    try:
        yield
    finally:
        store_openers.pop()


def _store_path(session: Callable[[], SparkSession], uri: str) -> StorePath:
    from nli_spark.spark.hadoop import HadoopPath

    return HadoopPath(session(), uri)


# Outside a job, stores are reached through the program's own session.
store_openers.append(partial(_store_path, find_or_start_session))
