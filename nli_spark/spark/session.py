"""The Spark session of a job. PySpark is imported only once a step asks for it."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from nli_spark.errors import SetupError
from nli_spark.settings import Settings, SparkSettings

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
            return self._spark

    def close(self) -> None:
        if self._spark is not None:
            self._spark.stop()


def start_session(name: str, settings: SparkSettings, log_file: Path) -> SparkSession:
    """A session for a program that has no settings but Spark's."""
    return LazySession(name, Settings(spark=settings), log_file)()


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
