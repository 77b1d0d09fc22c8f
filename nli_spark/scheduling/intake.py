"""Find the files that may have changed, and stream their rows into a spool."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import pyarrow as pa

from nli_spark.corpus.essays import encoding_of, essay_files, read_essays, source_name
from nli_spark.corpus.plain_arrow import array, record_batch
from nli_spark.scheduling.history import columns
from nli_spark.scheduling.parquet import read_batches, writing_rows
from nli_spark.scheduling.schema import ROW_SCHEMA, SPOOL_SCHEMA
from nli_spark.settings import Settings
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Entry, Location

# A file's time may be this coarse, so a younger file can change again and keep both its time and its size.
_SETTLED_AFTER_SECONDS = 3
_FILE_SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("size", pa.int64()),
        ("modified", pa.float64()),
        ("encoding", pa.string()),
        ("digest", pa.binary()),
        ("recheck", pa.bool_()),
    ]
)
_NO_ROWS = b""
_REMEMBERED = ROW_SCHEMA.names
_LIMITS_OF_FORMAT_1 = {"threshold", "min_words", "min_familiarity"}


class FileState(NamedTuple):
    size: int
    modified: float
    encoding: str
    digest: bytes  # of the rows that were read from it
    recheck: bool  # read it again even if its size and time stay as they are


class Spool:
    """Batches of SPOOL_SCHEMA, kept in a temporary file."""

    def __init__(self, file: IO[bytes], batches: Iterable[pa.RecordBatch]) -> None:
        self._file = file
        self.rows = 0
        with pa.ipc.new_stream(file, SPOOL_SCHEMA) as writer:
            for batch in batches:
                writer.write_batch(batch)
                self.rows += len(batch)

    def batches(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        with pa.ipc.open_stream(self._file) as reader:
            yield from reader


@dataclass(frozen=True)
class Intake:
    files: dict[str, FileState]  # every file of the input, by its `source`
    files_read: int
    outdated: list[str]  # the files of the latest run's inventory that have been read again, or are gone
    spool: Spool  # the rows that have been read
    changed: bool  # whether any row differs from the latest run's


def take_in(
    settings: Settings,
    known: Mapping[str, FileState] | None,
    spool: IO[bytes],
    layers: Set[str] = frozenset(),
) -> Intake:
    """Read the files that `known` does not vouch for. A text must bring these `layers` as CoNLL-U."""
    location = Location.parse(str(settings.essays.path))
    settled_before = time.time() - _SETTLED_AFTER_SECONDS
    files: dict[str, FileState] = {}
    unread, to_read = set(), []
    for entry in essay_files(location, settings.essays):
        source = source_name(location, entry)
        encoding = encoding_of(settings.essays, source)
        if known and (state := known.get(source)) and _vouches_for(state, entry, encoding):
            files[source] = state
            unread.add(source)
        else:
            is_young = entry.modified > settled_before
            files[source] = FileState(entry.size, entry.modified, encoding, _NO_ROWS, is_young)
            to_read.append(entry)
    batches = read_essays(location, settings.essays, to_read, layers) if to_read else iter(())
    spooled = Spool(spool, _with_hashes(batches, files, _limits(settings)))
    changed = (
        known is None
        or known.keys() != files.keys()
        or any(state.digest != known[source].digest for source, state in files.items())
    )
    outdated = [source for source in known or () if source not in unread]
    return Intake(files, len(to_read), outdated, spooled, changed)


def save_files(files: Mapping[str, FileState], target: Location) -> None:
    cells = {name: [getattr(state, name) for state in files.values()] for name in FileState._fields}
    with writing_rows(target, _FILE_SCHEMA) as writer:
        writer.write(record_batch({"source": list(files), **cells}, _FILE_SCHEMA))


def load_files(file: Location) -> dict[str, FileState]:
    return {
        source: FileState(*state)
        for batch in read_batches(file)
        for source, *state in zip(*columns(batch, _FILE_SCHEMA.names), strict=True)
    }


def _vouches_for(state: FileState, entry: Entry, encoding: str) -> bool:
    as_it_was = (state.size, state.modified, state.encoding) == (entry.size, entry.modified, encoding)
    return as_it_was and not state.recheck


def _limits(settings: Settings) -> str:
    """A setting that is newer than a stored result counts only once it is changed, so the result stands."""
    limits = settings.undetermined
    changed = limits.model_dump(mode="json", exclude_defaults=True)
    return fingerprint(limits.model_dump(mode="json", include=_LIMITS_OF_FORMAT_1) | changed)


def _with_hashes(
    batches: Iterator[pa.RecordBatch], files: dict[str, FileState], limits: str
) -> Iterator[pa.RecordBatch]:
    """Add the columns of SPOOL_SCHEMA, and bring each file's state up to date with its rows."""
    for batch in batches:
        rows = batch.to_pylist()
        for row in rows:
            state = files[row["source"]]
            row["text_hash"], row["context_hash"] = _hashes(row, state, limits)
            remembered = repr([row[name] for name in _REMEMBERED]).encode()
            files[row["source"]] = state._replace(
                digest=hashlib.blake2b(state.digest + remembered, digest_size=16).digest(),
                # A permission or a connection can be mended without a change to the file.
                recheck=state.recheck or _is_unreadable_file(row),
            )
        added = {
            name: array([row[name] for row in rows], pa.string()) for name in ("text_hash", "context_hash")
        }
        cells = [added[name] if name in added else batch[name] for name in SPOOL_SCHEMA.names]
        yield pa.RecordBatch.from_arrays(cells, schema=SPOOL_SCHEMA)


def _hashes(row: dict[str, Any], file: FileState, limits: str) -> tuple[str, str]:
    """The SHA-256 of a row's text, and a digest of all else that its result depends on."""
    context: tuple[object, ...]
    if _is_unreadable_file(row):
        context = (row["problem"], file.size, file.modified)
    elif row["problem"]:
        context = (row["problem"],)
    else:
        context = (row["form"], row["prompt"], row["proficiency"], limits)
    return hashlib.sha256((row["text"] or "").encode()).hexdigest(), fingerprint(*context)


def _is_unreadable_file(row: dict[str, Any]) -> bool:
    return row["problem"] is not None and row["row"] is None and not row["text"]
