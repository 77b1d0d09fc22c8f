"""Outputs that appear whole or not at all, even where nothing renames atomically.

A run writes into a folder of its own, and commits a manifest that points at that folder. Only then do its
files take their places at the top. At every moment the manifest describes a whole output.
A store has no locks, so there the commit goes through `election.py`. On a disk the lock leaves one candidate.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError, field_validator

from nli_spark import __version__
from nli_spark.errors import ModelChangedError, ModelError, OutputError, TemporaryError, is_passing
from nli_spark.progress import progress
from nli_spark.storage.election import CommitLog
from nli_spark.storage.fingerprints import RUN_TIME_FORMAT, checksum, fingerprint, new_run_id
from nli_spark.storage.location import MANIFEST_NAME, Location

_FINISHED = ".finished"  # in the folder of a run that will write no more to the top
_RUN_FOLDER = re.compile(r"_run-\d{8}T\d{12}Z-[0-9a-f]{8}")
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


@dataclass(frozen=True)
class Output:
    """A folder of files with their manifest: a finished output that was checked, or a draft."""

    folder: Location
    manifest: Manifest

    @property
    def details(self) -> dict[str, Any]:
        return self.manifest.details

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint


@contextmanager
def publish(
    out: Location, kind: str, format_version: int = 1, *, checksums: bool = False
) -> Iterator[Output]:
    """Give a draft whose folder and details are to be filled. It becomes `out` if the block ends well.

    Enter it before the long work: an output that cannot be written is then refused at once.
    """
    manifest = _empty_manifest(kind, format_version)
    draft = Output(out / f"_run-{new_run_id()}", manifest)
    with writing_to(out):
        _replaced_manifest(out, kind, names=())
        draft.folder.make_private_folder()
        (draft.folder / ".started").write_bytes(b"")
        # The runs that start before any of them begins to commit all want this number.
        number = _commits(out).highest() + 1
    with ExitStack() as on_failure:
        on_failure.callback(tidy_away, draft.folder)
        yield draft
        with writing_to(out), taking_turns(out):
            _record_files(draft, checksums)
            earlier = _replaced_manifest(out, kind, manifest.files)
            manifest.run_folder = draft.folder.name
            manifest.superseded = sorted({*earlier.files, *earlier.superseded} - manifest.files.keys())
            # A write that is reported to fail may still have happened, and then the draft is the output.
            on_failure.pop_all()
            if out.is_local:
                _move_to_top(out, manifest)
                _remove_run_folders(out, [manifest.run_folder, earlier.run_folder])
            elif not _commit_in_store(out, number, manifest):
                raise TemporaryError(
                    f"Another job wrote {out} at the same time, and its result stands. "
                    "Run this one again to replace it, or give another --out."
                )


def claim(out: Location, kind: str, format_version: int) -> None:
    """Write a manifest of no files. It gives the format, and keeps other jobs out."""
    _write_manifest(out, _empty_manifest(kind, format_version))


def open_output(folder: Location, kind: str, format_version: int = 1) -> Output:
    """Open what `publish` wrote. `format_version` is the newest that the caller can read."""
    if not folder.exists():
        raise ModelError(f"{folder} does not exist. Give the folder that holds the {kind}.")
    if (stored := _stored_manifest(folder)) is None:
        raise ModelError(
            f"{folder} holds no finished {kind}: {MANIFEST_NAME} is missing. "
            "Check the path, or run the job that writes it again."
        )
    remedy = "Copy the folder again, or run the job that wrote it again."
    try:
        fields = json.loads(stored)
        if fields["kind"] != kind:
            raise ModelError(f"{folder} holds the output {fields['kind']!r}, where {kind!r} is needed.")
        if fields["format_version"] > format_version:
            raise ModelError(
                f"{folder} has format {fields['format_version']}, which is newer than the format "
                f"{format_version} that nli-spark {__version__} reads. Upgrade nli-spark."
            )
        manifest = Manifest.model_validate(fields)
        if manifest.fingerprint != fingerprint(manifest.details, manifest.files):
            raise ValueError("the fingerprint does not match")
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder} is damaged: {MANIFEST_NAME} is not as written. {remedy}") from error
    content = folder / manifest.run_folder if manifest.run_folder else folder
    fault = _first_fault(content, manifest)
    is_unsettled = fault or manifest.run_folder
    if is_unsettled and (latest := _latest_commit(folder)) and latest.format_version <= format_version:
        # A run that was overtaken may have written over the winner's files, and not put them back yet.
        kept = folder / str(latest.run_folder)
        if not _first_fault(kept, latest):
            return Output(kept, latest)
    if fault and _stored_manifest(folder) != stored:
        raise ModelChangedError(f"{folder} was written anew while it was being opened. Run the job again.")
    if fault:
        raise ModelError(f"{folder} is {fault}. {remedy}")
    return Output(content, manifest)


def is_output(folder: Location) -> bool:
    """Whether a job has written this folder, or has begun to."""
    manifest = folder / MANIFEST_NAME
    is_ours = manifest.exists() and b'"written_by": "nli-spark' in manifest.read_bytes()
    return is_ours or _RUN_FOLDER.fullmatch(folder.name) is not None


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
            held = lock.acquire(wait_seconds)
    except Timeout:
        raise TemporaryError(
            f"Another run on {folder} is still going after a wait of {wait_seconds:g} s. "
            "Try again when it has ended."
        ) from None
    with held:
        yield


@contextmanager
def writing_to(target: Location, flag: str = "--out") -> Iterator[None]:
    """Report a failure of storage as a failure to write `target`."""
    try:
        yield
    except OSError as error:
        cause = f"Cannot write to {target}: {error}."
        if is_passing(error):
            remedy = "Run the job again once there is room, or the store answers."
            raise TemporaryError(f"{cause} {remedy}") from error
        raise OutputError(f"{cause} Correct that, or give another {flag}.") from error


def check_apart(source: Location, written: Mapping[str, Location | None], content: str = "text") -> None:
    """Refuse to write, by any of these flags, where the next run would read it as input."""
    for flag, location in written.items():
        if location and f"{location}/".startswith(str(source / "")):
            raise OutputError(
                f"{location} lies within the {content} {source}, so the next run would read it as {content}. "
                f"Give another {flag}."
            )


def refuse_existing(places: Iterable[Location]) -> None:
    for place in places:
        if place.exists():
            raise OutputError(
                f"{place} exists, and nli-spark did not write it. Move it away, or give another --out."
            )


def tidy_away(folder: Location) -> None:
    # Another run may be removing it too, or still writing to it.
    with suppress(OSError):
        folder.delete()


def _first_fault(content: Location, manifest: Manifest) -> str | None:
    for name, expected in manifest.files.items():
        entry = (content / name).stat()
        if entry is None:
            return f"incomplete: {name} is missing"
        if entry.size != expected.size or (expected.sha256 and checksum(entry.location) != expected.sha256):
            return f"damaged: {name} is not as it was written"
    return None


def _commits(out: Location) -> CommitLog[Manifest]:
    return CommitLog(out / "_commits", Manifest, ".json")


def _latest_commit(out: Location) -> Manifest | None:
    return None if out.is_local else _commits(out).latest()[1]


def _stored_manifest(out: Location) -> bytes | None:
    """Some stores replace a file by deleting it first. A run killed just then has left its commit's copy."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return (out / MANIFEST_NAME).read_bytes()
    latest = _latest_commit(out)
    return latest.model_dump_json().encode() if latest else None


def _replaced_manifest(out: Location, kind: str, names: Collection[str]) -> Manifest:
    """The manifest of what `out` holds. Refuse another job's output, and a user's file among these names."""
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
    # Before the manifest is read, as an overlapping run writes that before its files.
    in_the_way = {name for name in names if (out / name).exists()}
    in_the_way |= {name for name in folders if (entry := (out / name).stat()) and not entry.is_dir}
    try:
        stored = _stored_manifest(out)
        earlier = _empty_manifest(kind, 0) if stored is None else Manifest.model_validate_json(stored)
    except ValidationError as error:
        raise OutputError(
            f"{out / MANIFEST_NAME} is damaged or not nli-spark's. Remove the folder, or give another --out."
        ) from error
    if earlier.kind != kind:
        raise OutputError(f"{out} already holds the output {earlier.kind!r}. Give another --out.")
    refuse_existing(out / name for name in sorted(in_the_way - {*earlier.files, *earlier.superseded}))
    return earlier


def _record_files(draft: Output, checksums: bool) -> None:
    files = draft.manifest.files
    for entry in draft.folder.walk():
        if not entry.location.name.startswith("."):
            sha256 = checksum(entry.location) if checksums else None
            files[entry.location.relative_to(draft.folder)] = StoredFile(size=entry.size, sha256=sha256)
    draft.manifest.fingerprint = fingerprint(draft.details, files)


def _empty_manifest(kind: str, version: int) -> Manifest:
    return Manifest(
        kind=kind,
        format_version=version,
        written_by=f"nli-spark {__version__}",
        details={},
        files={},
        fingerprint=fingerprint({}, {}),
    )


def _write_manifest(out: Location, manifest: Manifest) -> None:
    (out / MANIFEST_NAME).write_json(manifest.model_dump(exclude_defaults=True))


def _commit_in_store(out: Location, number: int, manifest: Manifest) -> bool:
    """Say whether this run's result stands."""
    commits, own = _commits(out), str(manifest.run_folder)
    if not commits.commit(number, own, manifest) or commits.is_taken(number + 1):
        tidy_away(out / own)
        return False
    # A winner may be so slow that the next one overtakes it. It then puts that one's files back.
    moved = None
    while (latest := _latest_commit(out)) and latest.run_folder != moved:
        _move_to_top(out, latest)
        moved = latest.run_folder
    (out / own / _FINISHED).write_bytes(b"")
    if moved != own:
        return False
    runs = _run_folders(out)
    finished = {run for run in runs if (out / run / _FINISHED).exists()}
    # While another run may still write to the top, this one's folder stays as the whole copy.
    _remove_run_folders(out, finished if finished == runs else finished - {own})
    for folder in commits.leftovers(number, own):
        tidy_away(folder)
    return True


def _move_to_top(out: Location, manifest: Manifest) -> None:
    _write_manifest(out, manifest)
    for name in manifest.superseded:
        (out / name).delete()
    for name in manifest.files:
        _link_or_copy(out / f"{manifest.run_folder}/{name}", out / name)
    _write_manifest(out, manifest.model_copy(update={"run_folder": None, "superseded": []}))


def _link_or_copy(source: Location, target: Location) -> None:
    if source.is_local:
        with suppress(OSError):  # Not every disk has hard links.
            with target.writing() as draft:
                draft.unlink()
                draft.hardlink_to(source.uri)
            return
    source.copy_to(target)


def _run_folders(out: Location) -> set[str]:
    return {entry.location.name for entry in out.children() if _RUN_FOLDER.fullmatch(entry.location.name)}


def _remove_run_folders(out: Location, spent: Collection[str | None]) -> None:
    """A killed run's folder goes too, once it is so old that it cannot be a living one's."""
    oldest_living = f"_run-{datetime.now(UTC) - _ABANDONED_AFTER:{RUN_TIME_FORMAT}}"
    for name in _run_folders(out):
        if name in spent or name < oldest_living:
            (out / name).delete()
