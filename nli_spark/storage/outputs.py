"""Outputs that appear whole or not at all, even where nothing renames atomically.

A run writes into a folder of its own, and commits by writing the manifest, which points at that folder.
Only then do its files take their places at the top. At every moment the manifest describes a whole output.
Runs on a disk take turns at this. A store has no locks, so runs that overlap there elect one winner.
"""

import re
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout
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
from nli_spark.storage.election import elect
from nli_spark.storage.fingerprints import RUN_TIME_FORMAT, checksum, fingerprint, new_run_id
from nli_spark.storage.location import MANIFEST_NAME, Entry, Location

_COMMITS = "_commits"  # in a store: each commit's election, and its winner's manifest
_FINISHED = ".finished"
_RUN_FOLDER = re.compile(r"_run-(\d{8}T\d{12}Z)-[0-9a-f]{8}")
_ABANDONED_AFTER = timedelta(days=7)
_LOCK_WAIT_SECONDS = 600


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
        draft.folder.make_private_folder()
        (draft.folder / ".started").write_bytes(b"")
        election = _next_election(out)
    with ExitStack() as on_failure:
        on_failure.callback(_discard, draft)
        yield draft
        with writing_to(out), taking_turns(out):
            if election and elect(election, draft.folder.name) != draft.folder.name:
                raise _overtaken(out)
            earlier = _earlier_manifest(out, kind)
            manifest = _describe(out, draft, earlier, kind, format_version, checksums)
            # A write that is reported to fail may still have happened, and then the draft is the output.
            on_failure.pop_all()
            if election:
                _commit_in_store(out, election, manifest)
            else:
                _move_to_top(out, manifest)
                _remove_run_folders(out, {draft.folder.name, earlier.run_folder if earlier else None})


def claim(out: Location, kind: str, format_version: int) -> None:
    """Write a manifest of no files. It gives the format, and keeps other jobs out."""
    _write_manifest(out, _manifest(kind, format_version, {}, {}))


@contextmanager
def taking_turns(folder: Location, wait_seconds: float = _LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Wait for other runs on this folder, where its disk has locks. A killed run's lock ends with it."""
    if not folder.is_local:
        yield
        return
    folder.make_private_folder()
    # Whoever may write to a shared folder may take its lock, which is empty.
    lock = FileLock((folder / ".lock").uri, mode=0o666)
    try:
        with progress(f"Waiting for another run on {folder}"):
            lock.acquire(wait_seconds)
    except Timeout:
        raise TemporaryError(
            f"Another run on {folder} is still going after a wait of {wait_seconds:g} s. "
            "Try again when it has ended."
        ) from None
    try:
        yield
    finally:
        lock.release()


def open_output(folder: Location, kind: str, format_version: int = 1) -> Output:
    """Open what `publish` wrote. `format_version` is the newest that the caller can read."""
    if not folder.exists():
        raise ModelError(f"{folder} does not exist. Give the folder that holds the {kind}.")
    if not (manifest_file := _manifest_file(folder)):
        raise ModelError(
            f"{folder} holds no finished {kind}: {MANIFEST_NAME} is missing. "
            "Check the path, or run the job that writes it again."
        )
    remedy = "Copy the folder again, or run the job that wrote it again."
    try:
        stored = manifest_file.read_json()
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
    is_unsettled = not folder.is_local and (fault or manifest.run_folder)
    if is_unsettled and (latest := _latest_commit(folder)) and latest.format_version <= format_version:
        # A run that was overtaken may have written over the winner's files, and not put them back yet.
        kept = folder / str(latest.run_folder)
        if not _first_fault(kept, latest):
            return Output(kept, latest)
    if fault and manifest_file.read_json() != stored:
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
        raise OutputError(
            f"Cannot write to {target}: {error}. Correct that, or give another {flag}."
        ) from error


def check_apart(text: Location, written: dict[str, Location]) -> None:
    """Refuse to write, by any of these flags, where the next run would read it as text."""
    for flag, location in written.items():
        if f"{location}/".startswith(f"{text}/"):
            raise OutputError(f"{location} lies within the text {text}. Give a {flag} outside it.")


def _manifest_file(out: Location) -> Location | None:
    """Some stores replace a file by deleting it first. A run killed just then has left its commit's copy."""
    if (out / MANIFEST_NAME).exists():
        return out / MANIFEST_NAME
    return None if out.is_local else _latest_record(out)


def _earlier_manifest(out: Location, kind: str) -> Manifest | None:
    if not (file := _manifest_file(out)):
        return None
    try:
        earlier = Manifest.model_validate_json(file.read_bytes())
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


def _next_election(out: Location) -> Location | None:
    """In a store, the election of all the runs that start before any of them begins to commit."""
    if out.is_local:
        return None
    begun = [int(entry.location.name.removesuffix(".json")) for entry in _commits(out)]
    return out / f"{_COMMITS}/{max(begun, default=0) + 1:06}"


def _commits(out: Location) -> list[Entry]:
    return [entry for entry in (out / _COMMITS).children() if not entry.location.name.startswith(".")]


def _latest_record(out: Location) -> Location | None:
    return max((entry.location for entry in _commits(out) if not entry.is_dir), default=None)


def _latest_commit(out: Location) -> Manifest | None:
    record = _latest_record(out)
    return Manifest.model_validate_json(record.read_bytes()) if record else None


def _commit_in_store(out: Location, election: Location, manifest: Manifest) -> None:
    """A winner may be so slow that the next one overtakes it. It then puts that one's files back."""
    Location(f"{election}.json").write_json(manifest.model_dump(exclude_defaults=True))
    if (latest := _latest_commit(out)) and latest.run_folder != manifest.run_folder:
        (out / str(manifest.run_folder)).delete()
        raise _overtaken(out)
    moved = None
    while (latest := _latest_commit(out)) and latest.run_folder != moved:
        _move_to_top(out, latest)
        moved = latest.run_folder
    (out / f"{manifest.run_folder}/{_FINISHED}").write_bytes(b"")
    if moved != manifest.run_folder:
        raise _overtaken(out)
    runs = {entry.location.name for entry in out.children() if _RUN_FOLDER.fullmatch(entry.location.name)}
    finished = {run for run in runs if (out / f"{run}/{_FINISHED}").exists()}
    # While another run may still write to the top, this one's folder stays as the whole copy.
    _remove_run_folders(out, finished if finished == runs else finished - {moved})
    for entry in _commits(out):
        if entry.location < election:
            entry.location.delete()


def _overtaken(out: Location) -> TemporaryError:
    return TemporaryError(
        f"Another job wrote {out} at the same time, and its result stands. "
        "Run this one again to replace it, or give another --out."
    )


def _move_to_top(out: Location, manifest: Manifest) -> None:
    _write_manifest(out, manifest)
    for name in manifest.superseded:
        (out / name).delete()
    for name in manifest.files:
        _link_or_copy(out / f"{manifest.run_folder}/{name}", out / name)
    _write_manifest(out, manifest.model_copy(update={"run_folder": None, "superseded": []}))


def _remove_run_folders(out: Location, spent: Set[str | None]) -> None:
    for entry in out.children():
        if entry.location.name in spent or _is_abandoned(entry.location.name):
            entry.location.delete()


def _link_or_copy(source: Location, target: Location) -> None:
    if source.is_local:
        # Not every disk has hard links.
        with suppress(OSError), target.writing() as draft:
            draft.unlink()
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
