"""The driver's half of a run: find the files that may have changed, and stream their rows into a spool."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.corpus.essays import essay_files, read_essays, source_name
from nli_spark.runtime.fingerprints import fingerprint
from nli_spark.runtime.settings import Settings
from nli_spark.runtime.storage import Entry, Location
from nli_spark.scheduling.schema import INVENTORY_SCHEMA, SPOOL_SCHEMA

# A file's time may be this coarse, so a younger file can change again and keep both its time and its size.
_SETTLED_AFTER_SECONDS = 3
_FILE_SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("size", pa.int64()),
        ("modified", pa.float64()),
        ("digest", pa.binary()),
        ("recheck", pa.bool_()),
    ]
)
_NO_ROWS = b""


class FileState(NamedTuple):
    size: int
    modified: float
    digest: bytes  # of the rows that were read from it
    recheck: bool  # read it again even if its size and time stay as they are


@dataclass(frozen=True)
class Intake:
    files: dict[str, FileState]  # every file of the input, by its `source`
    unread: list[str]  # those whose rows stand in the latest run's inventory
    spool: Location | None  # the rows of the others
    changed: bool  # whether any row differs from the latest run's


def take_in(
    settings: Settings, known: Mapping[str, FileState] | None, spool: Location, layers: Set[str] = frozenset()
) -> Intake:
    """Read the files that `known` does not vouch for. A text must bring these `layers` as CoNLL-U."""
    location = Location.parse(str(settings.essays.path))
    settled_before = time.time() - _SETTLED_AFTER_SECONDS
    files: dict[str, FileState] = {}
    unread, to_read = [], []
    for entry in essay_files(location, settings.essays):
        source = source_name(location, entry)
        if known and (state := known.get(source)) and _vouches_for(state, entry):
            files[source] = state
            unread.append(source)
        else:
            files[source] = FileState(entry.size, entry.modified, _NO_ROWS, entry.modified > settled_before)
            to_read.append(entry)
    if to_read:
        with spool.writing() as path, pq.ParquetWriter(path, SPOOL_SCHEMA) as writer:
            for batch in _spooled(read_essays(location, settings.essays, to_read, layers), files, settings):
                writer.write_batch(batch)
    changed = (
        known is None
        or known.keys() != files.keys()
        or any(state.digest != known[source].digest for source, state in files.items())
    )
    return Intake(files, unread, spool if to_read else None, changed)


def save_files(files: Mapping[str, FileState], target: Location) -> None:
    columns = {
        "source": list(files),
        "size": [state.size for state in files.values()],
        "modified": [state.modified for state in files.values()],
        "digest": [state.digest for state in files.values()],
        "recheck": [state.recheck for state in files.values()],
    }
    with target.writing() as path:
        pq.write_table(pa.table(columns, _FILE_SCHEMA), path)


def load_files(file: Location) -> dict[str, FileState]:
    with file.reading() as path, pq.ParquetFile(path) as table:
        return {
            source: FileState(*state)
            for batch in table.iter_batches(4096)
            for source, *state in zip(*batch.to_pydict().values(), strict=True)
        }


def _vouches_for(state: FileState, entry: Entry) -> bool:
    return not state.recheck and (state.size, state.modified) == (entry.size, entry.modified)


def _spooled(
    batches: Iterator[pa.RecordBatch], files: dict[str, FileState], settings: Settings
) -> Iterator[pa.RecordBatch]:
    """Add the columns of SPOOL_SCHEMA, and bring each file's state up to date with its rows."""
    limits = fingerprint(settings.undetermined)
    position = 0
    for batch in batches:
        rows = batch.to_pylist()
        for row in rows:
            state = files[row["source"]]
            row["text_hash"], row["context_hash"] = _hashes(row, state, limits)
            remembered = repr([row[name] for name in INVENTORY_SCHEMA.names]).encode()
            files[row["source"]] = state._replace(
                digest=hashlib.blake2b(state.digest + remembered, digest_size=16).digest(),
                # A permission or a connection can be mended without a change to the file.
                recheck=state.recheck or _is_unreadable_file(row),
            )
        added = {name: [row[name] for row in rows] for name in ("text_hash", "context_hash")}
        added["characters"] = pc.utf8_length(batch["text"])
        added["position"] = list(range(position, position + len(rows)))
        position += len(rows)
        columns = {name: added[name] if name in added else batch[name] for name in SPOOL_SCHEMA.names}
        yield pa.RecordBatch.from_pydict(columns, SPOOL_SCHEMA)


def _hashes(row: dict[str, str | None], file: FileState, limits: str) -> tuple[str, str]:
    """The SHA-256 of a row's text, and a digest of all else that its result depends on."""
    context: tuple[object, ...]
    if _is_unreadable_file(row):
        context = (row["problem"], file.size, file.modified)
    elif row["problem"]:
        context = (row["problem"],)
    else:
        context = (row["form"], row["prompt"], row["proficiency"], limits)
    return hashlib.sha256((row["text"] or "").encode()).hexdigest(), fingerprint(*context)


def _is_unreadable_file(row: dict[str, str | None]) -> bool:
    return row["problem"] is not None and row["row"] is None and not row["text"]
