"""The stage cache: finished work is reused while its inputs and settings stay the same."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from nli_spark import __version__
from nli_spark.runtime.fingerprints import fingerprint, new_run_id
from nli_spark.runtime.outputs import writing_to
from nli_spark.runtime.progress import log, progress
from nli_spark.runtime.storage import Location

_DONE_NAME = "_done.json"


@dataclass(frozen=True)
class Stage:
    """A finished stage. Put its fingerprint in the key of every stage that reads it."""

    folder: Location
    fingerprint: str
    details: Any  # what the build returned

    def table(self, spark: SparkSession, name: str = "table") -> DataFrame:
        return spark.read.parquet((self.folder / name).spark_glob)


def cached_stage(work: Location, title: str, key: Any, build: Callable[[Location], Any]) -> Stage:
    """Reuse the stage of this title and key, or call `build` to fill a new folder. It may return JSON."""
    home = work / f"{'-'.join(title.lower().split())}-{fingerprint(__version__, key)}"
    # Each attempt has its own folder, so that killed and overlapping runs cannot mix their files.
    for attempt in home.children():
        if stage := _finished(attempt.location):
            log.info("%s: reused", title)
            return stage
    folder = home / new_run_id()
    with writing_to(work, "--work"):
        (folder / ".started").write_bytes(b"")
    try:
        with progress(title):
            details = build(folder)
        (folder / _DONE_NAME).write_json({"details": details, "files": _sizes(folder)})
    except BaseException:
        with suppress(OSError):
            folder.delete()
        raise
    return _stage(folder, (folder / _DONE_NAME).read_json())


def _finished(folder: Location) -> Stage | None:
    if not (folder / _DONE_NAME).exists():
        return None
    done = (folder / _DONE_NAME).read_json()
    return _stage(folder, done) if done["files"] == _sizes(folder) else None


def _stage(folder: Location, done: dict[str, Any]) -> Stage:
    # The attempt's name is part of it, because some stages, such as a tagger, differ from run to run.
    return Stage(folder, fingerprint(folder.parent.name, folder.name), done["details"])


def _sizes(folder: Location) -> dict[str, int]:
    return {
        entry.location.relative_to(folder): entry.size
        for entry in folder.walk()
        if not entry.location.name.startswith((".", "_"))
    }
