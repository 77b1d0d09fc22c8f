"""The files of a folder that a person put there, without what systems and editors leave beside them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nli_spark.corpus.labels import some_of
from nli_spark.corpus.text_files import entry_problem
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.outputs import MANIFEST_NAME, is_output

_OF_SYSTEMS = {"__MACOSX", "lost+found", "Thumbs.db", "desktop.ini"}
_OF_JOBS = {"nli-spark-work", MANIFEST_NAME, "_SUCCESS", "_temporary", "_metadata", "_common_metadata"}
_HIDDEN_STARTS = (".", "~$")
_TEMPORARY_ENDS = ("~", ".tmp", ".part", ".partial", ".filepart", ".crdownload", "._copying_")
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)


def visible_files(location: Location, flag: str) -> list[Entry]:
    """The files at or below a path, by name. One of a folder that cannot be opened is an error."""
    entries = visible_entries(location, flag)
    for entry in entries:
        if entry.location != location and (problem := entry_problem(entry)):
            raise InputError(f"{entry.location}: {problem}.")
    return entries


def content_key(entry: Entry) -> str | None:
    """What changes with a file's content: its checksum, or a store's ETag. None if it cannot be read."""
    # On a store with no ETags, such as HDFS, the version is the file's time, which a copy can restore.
    if not entry.location.is_local and entry.version not in ("", str(entry.modified)):
        return entry.version
    with suppress(OSError):
        return None if entry_problem(entry) else checksum(entry.location)
    return None


def visible_entries(location: Location, flag: str) -> list[Entry]:
    """The files, and the subfolders that cannot be listed. A file that is named directly is never hidden."""
    try:
        entry = location.stat()
        if entry is None:
            raise InputError(f"{location} does not exist. Check the path of {flag}.")
        return list(_below(location)) if entry.is_dir else [entry]
    except OSError as error:
        raise InputError(f"{location} cannot be listed: {error}. Check the path of {flag}.") from error


def is_documentation(file: Location) -> bool:
    return _DOCUMENTATION.fullmatch(file.name) is not None


def report_passed_over(files: Sequence[Entry], folder: Location, what_they_are: str) -> None:
    if files:
        names = some_of((file.location.relative_to(folder) for file in files), 3)
        log.info("Not read, as %s: %s.", what_they_are, names)


def _below(folder: Location) -> Iterator[Entry]:
    for entry in _children(folder):
        name = entry.location.name
        if name in _OF_SYSTEMS or name in _OF_JOBS or name.startswith(_HIDDEN_STARTS):
            continue
        if entry.is_dir:
            yield from _in_subfolder(entry)
        elif not name.lower().endswith(_TEMPORARY_ENDS):
            yield entry


def _in_subfolder(folder: Entry) -> Iterator[Entry]:
    try:
        if is_output(folder.location):
            log.info("Not read, as it is a job's output: %s.", folder.location)
        elif not _leads_back(folder.location):
            yield from _below(folder.location)
    except OSError:
        yield folder


def _children(folder: Location) -> list[Entry]:
    """A link that leads nowhere is an empty file here, so that its reader reports it."""
    if not folder.is_local:
        return folder.children()
    found = []
    for name in sorted(os.listdir(folder.uri)):  # noqa: PTH208
        child, entry = folder / name, None
        with suppress(OSError):
            entry = child.stat()
        if entry or Path(child.uri).is_symlink():
            found.append(entry or Entry(child, False, 0, 0.0))
    return found


def _leads_back(folder: Location) -> bool:
    """Whether this is a link to a folder that is already being listed."""
    path = Path(folder.uri)
    return folder.is_local and path.is_symlink() and any(map(path.samefile, path.parents))
