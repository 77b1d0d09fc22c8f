"""The files of a folder that a person put there, without what systems and editors leave beside them."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.outputs import MANIFEST_NAME, is_output

_SYSTEM_NAMES = {
    "__MACOSX",
    "nli-spark-work",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
    "_SUCCESS",
    "_temporary",
    "_metadata",
    "_common_metadata",
    MANIFEST_NAME,
}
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


def entry_problem(entry: Entry) -> str | None:
    """Why one of `visible_entries` must not be opened. A named pipe would wait for ever."""
    if entry.is_dir:
        return "the folder cannot be listed. Check its permissions"
    if entry.size == 0 and entry.location.is_local:
        with suppress(OSError):  # Its reader reports that.
            if not stat.S_ISREG(Path(entry.location.uri).stat().st_mode):
                return "it is a pipe, a socket or a device, and not a file. Move it"
    return None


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
        names = ", ".join(file.location.relative_to(folder) for file in files[:3])
        more = f" and {len(files) - 3:,} more" if len(files) > 3 else ""
        log.info("Not read, as %s: %s%s.", what_they_are, names, more)


def _below(folder: Location) -> Iterator[Entry]:
    for entry in _children(folder):
        name = entry.location.name
        if name in _SYSTEM_NAMES or name.startswith(_HIDDEN_STARTS):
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
