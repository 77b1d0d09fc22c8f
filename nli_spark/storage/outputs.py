"""Outputs that appear whole or not at all, even where nothing renames atomically.

A run writes into a folder of its own, and commits by writing the manifest, which points at that folder.
Only then do its files take their places at the top. At every moment the manifest describes a whole output.
"""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, ValidationError, field_validator

from nli_spark import __version__
from nli_spark.errors import (
    ModelChangedError,
    ModelError,
    OutputError,
    StorageError,
    TemporaryError,
    is_passing,
)
from nli_spark.progress import progress
from nli_spark.storage.fingerprints import RUN_TIME_FORMAT, checksum, fingerprint, new_run_id
from nli_spark.storage.location import Location

MANIFEST_NAME = "_manifest.json"
_RUN_FOLDER = re.compile(r"_run-(\d{8}T\d{12}Z)-[0-9a-f]{8}")
_ABANDONED_AFTER = timedelta(days=7)
_LOCK_WAIT_SECONDS = 600
_SECONDS_BETWEEN_TRIES = 0.1


class StoredFile(BaseModel):
    size: int
    sha256: str | None = None


class Manifest(BaseModel):
    kind: str
    format_version: int
    written_by: str
    details: dict[str, Any]
    files: dict[str, StoredFile]
    fingerprint: str  # of `details` and `files`
    # Both are set only between a run's commit and the end of its move to the top.
    run_folder: str | None = None
    superseded: list[str] = []

    @field_validator("files", "superseded", "run_folder")
    @classmethod
    def _stay_inside(cls, names: Any) -> Any:
        for name in [names] if isinstance(names, str) else names or []:
            if {"", ".", ".."} & set(name.split("/")):
                raise ValueError(f"{name!r} is not inside the folder")
        return names


@dataclass
class Draft:
    """Where a run writes its files, and what its manifest is to say of them."""

    folder: Location
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    """A finished output whose files were found to match its manifest."""

    folder: Location
    manifest: Manifest

    @property
    def details(self) -> dict[str, Any]:
        return self.manifest.details

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint


@contextmanager
def publish(out: Location, kind: str, format_version: int = 1, *, checksums: bool = False) -> Iterator[Draft]:
    """Give a draft to fill, and make it the content of `out` if the block ends well.

    Enter it before the long work: an output that cannot be written is then refused at once.
    """
    draft = Draft(out / f"_run-{new_run_id()}")
    with writing_to(out):
        _earlier_manifest(out, kind)
        (draft.folder / ".started").write_bytes(b"")
    with ExitStack() as on_failure:
        on_failure.callback(_discard, draft)
        yield draft
        with writing_to(out), taking_turns(out):
            earlier = _earlier_manifest(out, kind)
            manifest = _describe(out, draft, earlier, kind, format_version, checksums)
            # A write that is reported to fail may still have happened, and then the draft is the output.
            on_failure.pop_all()
            _write_manifest(out, manifest)
            _move_to_top(out, manifest, earlier)


def claim(out: Location, kind: str, format_version: int) -> None:
    """Write a manifest of no files. It gives the format, and keeps other jobs out."""
    _write_manifest(out, _manifest(kind, format_version, {}, {}))


@contextmanager
def taking_turns(folder: Location, wait_seconds: float = _LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Wait for other runs on this folder, where its disk has locks. A killed run's lock ends with it."""
    if not folder.is_local:
        yield
        return
    Path(folder.uri).mkdir(parents=True, exist_ok=True)
    lock = os.open(folder.uri, os.O_RDONLY)
    try:
        if _is_taken(lock):
            _wait_for(lock, folder, wait_seconds)
        yield
    finally:
        os.close(lock)


def _is_taken(lock: int) -> bool:
    """Take the lock, unless another run has it. On a disk with no locks, nobody has."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _wait_for(lock: int, folder: Location, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with progress(f"Waiting for another run on {folder}"):
        while _is_taken(lock):
            if time.monotonic() >= deadline:
                raise TemporaryError(
                    f"Another run on {folder} is still going after a wait of {seconds:g} s. "
                    "Try again when it has ended."
                )
            time.sleep(_SECONDS_BETWEEN_TRIES)


def open_output(folder: Location, kind: str, format_version: int = 1) -> Output:
    """Open what `publish` wrote. `format_version` is the newest that the caller can read."""
    if not folder.exists():
        raise ModelError(f"{folder} does not exist. Give the folder that holds the {kind}.")
    if not (folder / MANIFEST_NAME).exists():
        raise ModelError(
            f"{folder} holds no finished {kind}: {MANIFEST_NAME} is missing. "
            "Check the path, or run the job that writes it again."
        )
    remedy = "Copy the folder again, or run the job that wrote it again."
    try:
        stored = (folder / MANIFEST_NAME).read_json()
        if stored["kind"] != kind:
            raise ModelError(f"{folder} holds the output {stored['kind']!r}, where {kind!r} is needed.")
        if stored["format_version"] > format_version:
            raise ModelError(
                f"{folder} has format {stored['format_version']}, which is newer than the format "
                f"{format_version} that nli-spark {__version__} reads. Upgrade nli-spark."
            )
        manifest = Manifest.model_validate(stored)
        if manifest.fingerprint != fingerprint(manifest.details, manifest.files):
            raise ValueError("the fingerprint does not match")
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder} is damaged: {MANIFEST_NAME} is not as written. {remedy}") from error
    content = folder / manifest.run_folder if manifest.run_folder else folder
    fault = _first_fault(content, manifest)
    if fault and (folder / MANIFEST_NAME).read_json() != stored:
        raise ModelChangedError(f"{folder} was written anew while it was being opened. Run the job again.")
    if fault:
        raise ModelError(f"{folder} is {fault}. {remedy}")
    return Output(content, manifest)


def _first_fault(content: Location, manifest: Manifest) -> str | None:
    for name, expected in manifest.files.items():
        entry = (content / name).stat()
        if entry is None:
            return f"incomplete: {name} is missing"
        if entry.size != expected.size or (expected.sha256 and checksum(entry.location) != expected.sha256):
            return f"damaged: {name} is not as it was written"
    return None


@contextmanager
def writing_to(target: Location, flag: str = "--out") -> Iterator[None]:
    """Report a failure of storage as a failure to write `target`."""
    try:
        yield
    except OSError as error:
        if is_passing(error):
            raise StorageError(
                f"Cannot write to {target}: {error}. Run the job again once there is room, "
                "or the store answers."
            ) from error
        raise OutputError(f"Cannot write to {target}: {error}. Mend that, or give another {flag}.") from error


def check_apart(text: Location, written: dict[str, Location]) -> None:
    """Refuse to write, by any of these flags, where the next run would read it as text."""
    for flag, location in written.items():
        if f"{location}/".startswith(f"{text}/"):
            raise OutputError(f"{location} lies within the text {text}. Give a {flag} outside it.")


def _earlier_manifest(out: Location, kind: str) -> Manifest | None:
    if not (out / MANIFEST_NAME).exists():
        return None
    try:
        earlier = Manifest.model_validate_json((out / MANIFEST_NAME).read_bytes())
    except ValidationError as error:
        raise OutputError(
            f"{out / MANIFEST_NAME} is damaged or not nli-spark's. Remove the folder, or give another --out."
        ) from error
    if earlier.kind != kind:
        raise OutputError(f"{out} already holds the output {earlier.kind!r}. Give another --out.")
    return earlier


def _discard(draft: Draft) -> None:
    with suppress(OSError):
        draft.folder.delete()


def _describe(
    out: Location, draft: Draft, earlier: Manifest | None, kind: str, format_version: int, checksums: bool
) -> Manifest:
    files = {
        entry.location.relative_to(draft.folder): StoredFile(
            size=entry.size, sha256=checksum(entry.location) if checksums else None
        )
        for entry in draft.folder.walk()
        if not entry.location.name.startswith(".")
    }
    ours = {*earlier.files, *earlier.superseded} if earlier else set()
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    for name in sorted((files.keys() | folders) - ours):
        if (entry := (out / name).stat()) and not (entry.is_dir and name in folders):
            raise OutputError(
                f"{out / name} exists, and nli-spark did not write it. Move it away, or give another --out."
            )
    moving = {"run_folder": draft.folder.name, "superseded": sorted(ours - files.keys())}
    return _manifest(kind, format_version, draft.details, files).model_copy(update=moving)


def _manifest(kind: str, version: int, details: dict[str, Any], files: dict[str, StoredFile]) -> Manifest:
    return Manifest(
        kind=kind,
        format_version=version,
        written_by=f"nli-spark {__version__}",
        details=details,
        files=files,
        fingerprint=fingerprint(details, files),
    )


def _write_manifest(out: Location, manifest: Manifest) -> None:
    (out / MANIFEST_NAME).write_json(manifest.model_dump(exclude_defaults=True))


def _move_to_top(out: Location, manifest: Manifest, earlier: Manifest | None) -> None:
    for name in manifest.superseded:
        (out / name).delete()
    for name in manifest.files:
        _link_or_copy(out / f"{manifest.run_folder}/{name}", out / name)
    _write_manifest(out, manifest.model_copy(update={"run_folder": None, "superseded": []}))
    spent = (manifest.run_folder, earlier.run_folder if earlier else None)
    for entry in out.children():
        if entry.location.name in spent or _is_abandoned(entry.location.name):
            entry.location.delete()


def _link_or_copy(source: Location, target: Location) -> None:
    if source.is_local:
        # Not every disk has hard links.
        with suppress(OSError), target.writing() as draft:
            draft.hardlink_to(Path(source.uri))
        if target.exists() and Path(target.uri).samefile(source.uri):
            return
    source.copy_to(target)


def is_output(folder: Location) -> bool:
    """Whether a job has written this folder, or has begun to."""
    manifest = folder / MANIFEST_NAME
    is_ours = manifest.exists() and b'"written_by": "nli-spark' in manifest.read_bytes()
    return is_ours or _RUN_FOLDER.fullmatch(folder.name) is not None


def _is_abandoned(name: str) -> bool:
    """Whether this is a killed run's folder. A young one may belong to a run that is still going."""
    match = _RUN_FOLDER.fullmatch(name)
    if match is None:
        return False
    started = datetime.strptime(match[1], RUN_TIME_FORMAT).replace(tzinfo=UTC)
    return datetime.now(UTC) - started > _ABANDONED_AFTER
