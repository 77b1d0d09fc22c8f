"""Paths on the local disk or in any store that Hadoop can reach. For use on the driver only.

Executors reach storage through Spark's own readers and writers, so credentials live in one place:
the session's Hadoop configuration.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import SparkSession

from nli_spark.runtime.errors import SetupError
from nli_spark.runtime.jars import add_package, java_cause, was_added

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent
SAMPLE_PREFIX = "sample:"
_REMOTE = re.compile(r"[a-z][a-z0-9+]+://")
_GLOB_CHARACTERS = re.compile(r"[\\*?\[\]{}]")


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of a listing."""

    location: Location
    is_dir: bool
    size: int
    modified: float  # seconds since the epoch


@dataclass(frozen=True, order=True, slots=True)
class Location:
    """An absolute local path, or a URI such as s3a://bucket/key. Failures are raised as OSError."""

    uri: str

    @staticmethod
    def parse(text: str | os.PathLike[str]) -> Location:
        text = re.sub(r"^file:(//)?", "", os.fspath(text))
        if text.startswith(SAMPLE_PREFIX):
            return Location(str(PACKAGE_FOLDER / "sample" / text.removeprefix(SAMPLE_PREFIX)))
        if _REMOTE.match(text):
            return Location(_without_last_slash(text))
        return Location(str(Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri.removesuffix('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("/")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        """The folder above. A disk's or a bucket's root is its own parent."""
        above = self.uri.rpartition("/")[0]
        return self if above.endswith(":/") else Location(_without_last_slash(above) or "/")

    @property
    def spark_uri(self) -> str:
        """The path for Spark's writers."""
        return f"file://{self.uri}" if self.is_local else self.uri

    @property
    def spark_glob(self) -> str:
        """The path for Spark's readers, which would take brackets and stars in a name as a pattern."""
        return _GLOB_CHARACTERS.sub(r"\\\g<0>", self.spark_uri)

    def relative_to(self, folder: Location) -> str:
        return self.uri.removeprefix(folder.uri).lstrip("/")

    def stat(self) -> Entry | None:
        """This path's entry, or None where nothing is there."""
        try:
            if self.is_local:
                # Not through pathlib, which would take most of the time of a long listing.
                status = os.stat(self.uri)  # noqa: PTH116
                return Entry(self, S_ISDIR(status.st_mode), status.st_size, status.st_mtime)
            with self._hadoop() as (filesystem, remote):
                return _hadoop_entry(self, filesystem.getFileStatus(remote))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.stat() is not None

    def children(self) -> list[Entry]:
        """This folder's entries by name. A missing folder has none."""
        entry = self.stat()
        if entry is None or not entry.is_dir:
            return []
        try:
            return sorted(self._listing(), key=lambda child: child.location.uri)
        except FileNotFoundError:  # another run has just removed it
            return []

    def walk(self) -> Iterator[Entry]:
        """Every file at or below this path, by name."""
        entry = self.stat()
        if entry and not entry.is_dir:
            yield entry
        for child in self.children():
            if child.is_dir:
                yield from child.location.walk()
            else:
                yield child

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """This file or folder on the local disk: itself, or a temporary copy of the same name."""
        if self.is_local:
            yield Path(self.uri)
            return
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            copy = Path(scratch) / self.name
            entry = self.stat()
            if entry and entry.is_dir:
                # File by file, as some stores still list an emptied folder that is gone a moment later.
                copy.mkdir()
                for file in self.walk():
                    file.location._download(copy / file.location.relative_to(self))
            else:
                self._download(copy)
            yield copy

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local path to write, which then replaces this file in one step."""
        if self.is_local:
            target = Path(self.uri)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
            try:
                yield draft
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
            return
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            draft = Path(scratch) / "upload"
            yield draft
            self._replace_with(Location(str(draft)))

    def read_bytes(self) -> bytes:
        with self.reading() as path:
            return path.read_bytes()

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as path:
            path.write_bytes(content)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: Any) -> None:
        self.write_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")

    def copy_to(self, target: Location) -> None:
        """Copy this file or folder, so that each file appears in one step."""
        if not self.exists():
            raise FileNotFoundError(f"{self} does not exist")
        for entry in self.walk():
            inner = entry.location.relative_to(self)
            copy = target / inner if inner else target
            if not copy.is_local:
                copy._replace_with(entry.location)
                continue
            with entry.location.reading() as source, copy.writing() as draft:
                shutil.copyfile(source, draft)

    def delete(self) -> None:
        """Remove this file or folder, if it is there."""
        if not self.is_local:
            with self._hadoop() as (filesystem, remote):
                filesystem.delete(remote, True)
        elif Path(self.uri).is_dir():
            shutil.rmtree(self.uri)
        else:
            Path(self.uri).unlink(missing_ok=True)

    def _listing(self) -> list[Entry]:
        if self.is_local:
            return [entry for name in os.listdir(self.uri) if (entry := (self / name).stat())]  # noqa: PTH208
        with self._hadoop() as (filesystem, remote):
            statuses = filesystem.listStatus(remote)
            return [_hadoop_entry(self / status.getPath().getName(), status) for status in statuses]

    def _download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._hadoop() as (filesystem, remote):
            filesystem.copyToLocalFile(False, remote, _hadoop_path(f"file://{target}"), True)

    def _replace_with(self, source: Location) -> None:
        # An object store shows an upload only once it is whole. HDFS needs a rename for that.
        in_place = not self.uri.startswith(("hdfs:", "viewfs:", "webhdfs:"))
        draft = self if in_place else self.parent / f".{uuid.uuid4().hex}.tmp"
        with source._hadoop() as (source_system, source_path), draft._hadoop() as (filesystem, draft_path):
            hadoop, configuration = _hadoop_package(), filesystem.getConf()
            hadoop.FileUtil.copy(source_system, source_path, filesystem, draft_path, False, configuration)
            if not in_place:
                overwrite = _session().sparkContext._gateway.new_array(hadoop.Options.Rename, 1)
                overwrite[0] = hadoop.Options.Rename.OVERWRITE
                context = hadoop.FileContext.getFileContext(draft_path.toUri(), configuration)
                context.rename(draft_path, _hadoop_path(self.uri), overwrite)

    @contextmanager
    def _hadoop(self) -> Iterator[tuple[Any, Any]]:
        try:
            path = _hadoop_path(self.spark_uri)
            yield _filesystem(_session(), "/".join(self.spark_uri.split("/")[:3])), path
        except (Py4JJavaError, CapturedException) as error:
            cause = java_cause(error)
            kind = FileNotFoundError if cause.startswith("java.io.FileNotFoundException") else OSError
            raise kind(f"{self}: {cause}") from error


def _without_last_slash(uri: str) -> str:
    """The root of the default store, as in hdfs:///, keeps its slash."""
    bare = uri.rstrip("/")
    return f"{bare}///" if bare.endswith(":") and not bare.startswith("/") else bare


def _session() -> Any:
    session = SparkSession.getActiveSession() or SparkSession._instantiatedSession
    if session is None:
        raise OSError("a path that is not local needs a running Spark session")
    return session


def add_connectors(session: Any, paths: str) -> None:
    """Add the jars for the stores that a text names. Do it before Spark NLP adds part of the AWS SDK."""
    if "s3a://" in paths:
        if was_added("com.amazonaws:aws-java-sdk-core"):
            raise SetupError(
                "s3a:// cannot be used: this session already has the part of the AWS SDK that Spark NLP "
                "needs, which clashes with the connector's own. Restart Python, and use an s3a:// path "
                "before any annotation, or start Spark with --packages org.apache.hadoop:hadoop-aws:3.3.4."
            )
        # hadoop-aws must be of the very version of the Hadoop that Spark was built with.
        version = session._jvm.org.apache.hadoop.util.VersionInfo.getVersion()
        connector = "org.apache.hadoop.fs.s3a.S3AFileSystem"
        add_package(session, f"org.apache.hadoop:hadoop-aws:{version}", connector, transitive=True)


@lru_cache(maxsize=32)
def _filesystem(session: Any, store: str) -> Any:
    add_connectors(session, store)
    try:
        return _hadoop_path(f"{store}/").getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
    except (Py4JJavaError, CapturedException) as error:
        raise SetupError(
            f"Spark cannot open {store}: {java_cause(error)}. Check the path and the store's settings, "
            "which docs/cluster.md lists. A path in S3 starts with s3a://."
        ) from error


def _hadoop_package() -> Any:
    return _session()._jvm.org.apache.hadoop.fs


def _hadoop_path(uri: str) -> Any:
    return _hadoop_package().Path(uri)


def _hadoop_entry(location: Location, status: Any) -> Entry:
    return Entry(location, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)
