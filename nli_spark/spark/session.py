"""The Spark session of a job. PySpark is imported only once a step asks for it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nli_spark.errors import SetupError
from nli_spark.progress import current_step
from nli_spark.settings import Settings
from nli_spark.storage.location import StorePath, store_openers

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class LazySession:
    """Call it for the job's session, which starts at the first call."""

    def __init__(self, name: str, settings: Settings, log_file: Path) -> None:
        self._name, self._settings, self._log_file = name, settings, log_file
        self._spark: SparkSession | None = None
        self._lock = threading.Lock()

    def __call__(self) -> SparkSession:
        from nli_spark.spark.configuration import new_session

        with self._lock:
            if self._spark is None:
                self._spark = new_session(self._name, self._settings, self._log_file)
        # Spark's UI and its event log then name each job after the step that has started it.
        self._spark.sparkContext.setJobDescription(current_step() or self._name)
        return self._spark

    def has_lost_its_jvm(self) -> bool:
        if self._spark is None:
            return False
        from nli_spark.spark import jvm

        return jvm.has_died()

    def close(self) -> None:
        if self._spark is not None:
            # A JVM that has died cannot be stopped, and the job has its own error to tell of.
            with suppress(Exception):
                self._spark.stop()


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

    from nli_spark.spark import jvm
    from nli_spark.spark.versions import check_java

    if needed_for:
        jvm.require_classic(spark, needed_for)
    if jvm.is_connect(spark):
        return
    if not isinstance(spark, SparkSession):
        raise SetupError(f"A SparkSession is needed, and a {type(spark).__name__} was given.")
    if jvm.is_stopped(spark):
        raise SetupError("This Spark session has been stopped. Start a new one, and pass that.")
    check_java(spark.version, jvm.java_version())


@contextmanager
def reaching_stores_through(session: Callable[[], SparkSession]) -> Iterator[None]:
    """In this block, a path that is not local calls `session`, which may start Spark."""
    opener = partial(_store_path, session)
    store_openers.append(opener)
    try:
        yield
    finally:
        store_openers.remove(opener)


def _store_path(session: Callable[[], SparkSession], uri: str) -> StorePath:
    from nli_spark.spark.hadoop import HadoopPath

    return HadoopPath(session(), uri)


# Outside a job, stores are reached through the program's own session.
store_openers.append(partial(_store_path, find_or_start_session))
