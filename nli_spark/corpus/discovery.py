"""Which files below --essays hold the essays, and what their folders, names and indexes say of them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from nli_spark.corpus.labels import SPLITS, some_of
from nli_spark.corpus.published import INDEXED, Chosen, Indexes, corpus_root, published_files
from nli_spark.corpus.schema import METADATA, Labels
from nli_spark.corpus.text_files import encoding_of, entry_problem, is_loose
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.outputs import MANIFEST_NAME, is_output

# As in train.csv, train/0000.parquet and Hugging Face's train-00000-of-00001.parquet.
_SPLIT_IN_NAME = re.compile(rf"(?i)(?:^|/)({'|'.join(SPLITS)})(?:-\d{{5}}-of-\d{{5}}|\.|/)[^/]*$")

# What systems, jobs and editors leave beside a person's files.
_OF_SYSTEMS = {"__MACOSX", "lost+found", "Thumbs.db", "desktop.ini"}
_OF_JOBS = {"nli-spark-work", MANIFEST_NAME, "_SUCCESS", "_temporary", "_metadata", "_common_metadata"}
_HIDDEN_STARTS = (".", "~$")
_TEMPORARY_ENDS = ("~", ".tmp", ".part", ".partial", ".filepart", ".crdownload", "._copying_")
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class EssayFile:
    entry: Entry
    source: str  # its path below the folder that the user gave, which results and messages show
    encoding: str
    layout: str  # table (of many texts), folder (of a text each), or a published corpus's name
    labels: Labels  # for each of its essays that has none of its own
    problem: str | None  # why it must not be opened
    is_named: bool  # whether the user gave this very file, and not a folder


@dataclass
class Discovery:
    base: str  # the folder that the paths share, with its last slash: what stands before each source
    files: list[EssayFile] = field(default_factory=list)  # of an unknown kind too, so that it is reported
    passed_over: list[Entry] = field(default_factory=list)
    unlabelled: int = 0  # the essays that are passed over for being of a test set without labels

    @property
    def layout(self) -> str:
        """One of table, folder, toefl11, nli2013, nli2017, fce, pelic and icnale, or mixed for several."""
        names = {file.layout for file in self.files} or {"table"}
        if "folder" in names:
            names.discard("table")
        return names.pop() if len(names) == 1 else "mixed"

    def report(self) -> None:
        reason = "they are documentation, second copies or an unlabelled test set"
        report_passed_over(self.passed_over, Location(self.base), reason)


def essay_files(settings: EssaySettings) -> list[EssayFile]:
    """The files to score: those of each path in turn, by name."""
    found = discover(settings, labelled=False)
    found.report()
    return found.files


def discover(settings: EssaySettings, *, labelled: bool) -> Discovery:
    """List `settings.paths`. A file that two of them reach is read once."""
    if not settings.paths:
        raise InputError("No essays were given. Name them with --essays.")
    roots = [corpus_root(Location.parse(path)) for path in settings.paths]
    listings = {root: visible_entries(root, "--essays") for root in roots}
    named = {root for root, listed in listings.items() if listed and listed[0].location == root}
    folders = [str((root.parent if root in named else root) / "") for root in roots]
    common = os.path.commonprefix(folders)  # noqa: RUF071
    found = Discovery(base=common[: common.rfind("/") + 1])
    indexes = Indexes(settings)
    seen = {Location.parse(settings.metadata)} if settings.metadata else set()
    for root, listing in listings.items():
        listed = [entry for entry in listing if entry.location not in seen]
        published, others = published_files(root, listed, indexes, labelled)
        chosen = [*published, *_own_files(root, others, settings)]
        # Scoring needs no labels, so there such an index is only one more file that cannot be read.
        if labelled and indexes.broken:
            index, cause = min(indexes.broken.items())
            raise InputError(f"{index} is not as it was published. Restore it: {cause}.")
        for entry, layout, labels in sorted(chosen, key=lambda choice: choice[0].location.uri):
            file = entry.location
            if file in seen or (root in named and file != root):  # An index lists other files too.
                continue
            if labelled and layout in INDEXED and labels["split"] == "test" and not labels["l1"]:
                found.unlabelled += 1
                continue
            seen.add(file)
            # Bytes of a name that are not UTF-8 are escaped.
            source = file.uri.removeprefix(found.base).encode(errors="backslashreplace").decode()
            encoding = encoding_of(settings, found.base + source)
            problem = entry_problem(entry) or indexes.broken.get(file)
            found.files.append(EssayFile(entry, source, encoding, layout, labels, problem, root in named))
        used = seen | indexes.read
        found.passed_over += [entry for entry in listed if entry.location not in used]
    return found


def _own_files(root: Location, listed: list[Entry], settings: EssaySettings) -> Iterator[Chosen]:
    """The user's own tables and texts, with the labels that their paths give."""
    paths = {file: file.location.relative_to(root) for file in listed}
    paths = {file: path for file, path in paths.items() if not (path and is_documentation(file.location))}
    splits = {file: found[1] for file, path in paths.items() if (found := _SPLIT_IN_NAME.search(path))}
    if len({SPLITS.get(split.lower()) for split in splits.values()}) < 2:
        splits = {}  # A lone test.csv is no test split.
    for file, path in paths.items():
        is_text = is_loose(file.location.name)
        labels = _folder_labels(path) if is_text else _partition_labels(path)
        if file in splits:
            labels.setdefault("split", splits[file])
        yield file, "folder" if is_text and not settings.has_a_text_a_line else "table", labels


def _folder_labels(path: str) -> Labels:
    """Those of <L1>/ or <split>/<L1>/."""
    folders = path.split("/")[:-1]
    labels = {}
    if folders and folders[0].lower() in SPLITS:
        labels["split"] = folders.pop(0)
    if len(folders) == 1:
        labels["l1"] = folders[0]
    return labels


def _partition_labels(path: str) -> Labels:
    """Spark and pandas move a partitioning column from the files to folders such as l1=German."""
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        name.lower(): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, equals, value in folders
        if equals and name.lower() in METADATA
    }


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
    """Nothing of a job's output, nor of a link back to a folder that is already being listed."""
    path = Path(folder.location.uri)
    try:
        if is_output(folder.location):
            log.info("Not read, as it is a job's output: %s.", folder.location)
        elif not (folder.location.is_local and path.is_symlink() and any(map(path.samefile, path.parents))):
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
