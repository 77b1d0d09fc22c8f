"""Paths on the local disk or in any store that Hadoop can reach. For use on the driver only.

Executors reach storage through Spark's own readers and writers, so credentials live in one place:
the session's Hadoop configuration. What is written here is private to its owner, until they share it.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_IMODE, S_IRWXG, S_ISDIR
from typing import Any, Protocol, Self
from urllib.parse import unquote

from nli_spark.errors import SettingsError
from nli_spark.storage.scratch import scratch_folder

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent
SAMPLE_PREFIX = "sample:"
MANIFEST_NAME = "_manifest.json"
_PRIVATE_FILE, _PRIVATE_FOLDER = 0o600, 0o700
_DEEPEST_IN_OUTPUT = 3
_URI = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+):(?://(?P<host>[^/]*)|(?=/))(?P<path>.*)", re.I | re.S)
_GLOB_CHARACTERS = re.compile(r"[\\*?\[\]{}]")
Status = tuple[bool, int, float, float, str]  # the fields of `Entry` that follow its location


class StorePath(Protocol):
    def status(self) -> Status: ...
    def listing(self) -> Mapping[str, Status]: ...
    def head(self, size: int) -> bytes: ...
    def download(self, target: Path) -> None: ...
    def replace_with(self, source: Self) -> None: ...
    def delete(self) -> None: ...


# The last one opens a store's paths. `spark.session` supplies them, as only a session reaches a store.
store_openers: list[Callable[[str], StorePath]] = []


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of a listing."""

    location: Location
    is_dir: bool
    size: int
    modified: float  # seconds since the epoch
    changed: float = 0.0  # when its content or its status last changed, which no tool can set back
    version: str = ""  # differs after every change: the change time and the inode, or a store's ETag


@dataclass(frozen=True, order=True, slots=True)
class Location:
    """An absolute local path, or a URI such as s3a://bucket/key. Failures are raised as OSError."""

    uri: str

    @staticmethod
    def parse(text: str | os.PathLike[str]) -> Location:
        text = os.fspath(text)
        if text.startswith(SAMPLE_PREFIX):
            return Location(str(PACKAGE_FOLDER / "sample" / text.removeprefix(SAMPLE_PREFIX)))
        if uri := _URI.fullmatch(text):
            scheme, host, path = uri["scheme"].lower(), uri["host"] or "", uri["path"]
            if scheme != "file":
                if ":" in host.rpartition("@")[0]:
                    raise SettingsError(
                        f"A path in {scheme}:// has a key before its @, which logs and outputs would then "
                        "hold. Give the keys as docs/cluster.md shows."
                    )
                return Location(_without_last_slash(f"{scheme}://{host}{path}"))
            text = unquote(path if host == "localhost" else host + path)
        # As in a shell, a ~ before a name that no user has is a letter like any other.
        return Location(os.path.realpath(os.path.expanduser(text.removeprefix("file:"))))  # noqa: PTH111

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
        path = self.uri if self.is_local else "/".join(self.uri.split("/")[3:])
        if not (":" in path and _GLOB_CHARACTERS.search(path)):
            return _GLOB_CHARACTERS.sub(r"\\\g<0>", self.spark_uri)
        # Hadoop's patterns fail on a colon, even where they are escaped, so Spark is given a link.
        if not self.is_local:
            raise SettingsError(f"Spark cannot read {self}: it has a colon and a bracket or star. Rename it.")
        plain_name = _GLOB_CHARACTERS.sub("-", self.name.replace(":", "-"))
        link = Path(tempfile.mkdtemp(dir=scratch_folder())) / plain_name
        link.symlink_to(self.uri)
        return f"file://{link}"

    def relative_to(self, folder: Location) -> str:
        return self.uri.removeprefix(folder.uri).lstrip("/")

    def stat(self) -> Entry | None:
        """This path's entry, or None where nothing is there."""
        try:
            if self.is_local:
                # Not through pathlib, which would take most of the time of a long listing.
                status = os.stat(self.uri)  # noqa: PTH116
                version = f"{status.st_ctime_ns}-{status.st_ino}"
                is_dir = S_ISDIR(status.st_mode)
                return Entry(self, is_dir, status.st_size, status.st_mtime, status.st_ctime, version)
            return Entry(self, *self.in_store().status())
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
            if self.is_local:
                names = sorted(os.listdir(self.uri))  # noqa: PTH208
                return [child for name in names if (child := (self / name).stat())]
            return [Entry(self / name, *status) for name, status in sorted(self.in_store().listing().items())]
        except FileNotFoundError:  # another run has just removed it
            return []

    def walk(self) -> Iterator[Entry]:
        """Every file at or below this path, by name."""
        entry = self.stat()
        if entry and not entry.is_dir:
            yield entry
        for child in self.children():
            yield from child.location.walk() if child.is_dir else [child]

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
                    file.location.in_store().download(copy / file.location.relative_to(self))
            else:
                self.in_store().download(copy)
            yield copy

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local path to write, which then replaces this file in one step."""
        if self.is_local:
            target = Path(self.uri)
            access = _access_for(target)
            _make_folder(target.parent, access)
            draft = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex}.tmp")
            try:
                draft.touch(_PRIVATE_FILE)
                yield draft
                _grant(draft, access)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
            return
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            draft = Path(scratch) / "upload"
            yield draft
            self.in_store().replace_with(Location(str(draft)).in_store())

    def rename_to(self, target: Location) -> None:
        """Move this local file in one step. It gets the mode that writing `target` would give."""
        access = _access_for(Path(target.uri))
        _make_folder(Path(target.parent.uri), access)
        _grant(Path(self.uri), access)
        Path(self.uri).replace(target.uri)

    def make_private_folder(self) -> None:
        """Make this folder, if it is local and missing. A store's own rules say who may read there."""
        if self.is_local:
            _make_folder(Path(self.uri), None)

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
            if copy.is_local:
                with entry.location.reading() as source, copy.writing() as draft:
                    shutil.copyfile(source, draft)
            else:
                copy.in_store().replace_with(entry.location.in_store())

    def delete(self) -> None:
        """Remove this file or folder, if it is there."""
        if not self.is_local:
            self.in_store().delete()
        elif Path(self.uri).is_dir():
            shutil.rmtree(self.uri)
        else:
            Path(self.uri).unlink(missing_ok=True)

    def in_store(self) -> StorePath:
        """This path as Hadoop sees it. The call may start Spark."""
        return store_openers[-1](self.spark_uri)


def _access_for(file: Path) -> os.stat_result | None:
    """Whose mode and group a file is to have: those it has now, or those of its output's manifest.

    So an output that its user has shared stays shared as it grows. With neither, the file is private.
    """
    for pattern in file, *(folder / MANIFEST_NAME for folder in file.parents[:_DEEPEST_IN_OUTPUT]):
        with suppress(OSError):
            return pattern.stat()
    return None


def _make_folder(folder: Path, access: os.stat_result | None) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, access)
        folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
        if access:
            _grant(folder, access)


def _grant(path: Path, access: os.stat_result | None) -> None:
    mode = S_IMODE(access.st_mode) if access else _PRIVATE_FILE
    if path.is_dir():
        # Whoever may read the files may enter their folder.
        mode |= _PRIVATE_FOLDER | (mode & 0o044) >> 2
    try:
        if access:
            os.chown(path, -1, access.st_gid)
    except OSError:
        mode &= ~S_IRWXG  # It was shared with a group that this user is not in, and not with their own.
    with suppress(OSError):  # Some disks have no modes.
        path.chmod(mode)


def _without_last_slash(uri: str) -> str:
    """The root of the default store, as in hdfs:///, keeps its slash."""
    bare = uri.rstrip("/")
    return f"{bare}///" if bare.endswith(":") and not bare.startswith("/") else bare
