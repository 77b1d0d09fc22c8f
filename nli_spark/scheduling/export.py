"""Every prediction so far as one CSV file, which is left alone or only extended wherever that will do."""

import csv
import errno
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.scheduling.changes import (
    INDEX_SCHEMA,
    PREDICTION_KEY,
    PREDICTION_KEY_SCHEMA,
    current_predictions,
)
from nli_spark.scheduling.current import INDEX_NAME
from nli_spark.scheduling.ledger import MOST_ATTEMPTS, RUNS, SUMMARY_NAME, Ledger, Run
from nli_spark.scheduling.tables import (
    PREDICTIONS,
    RESULT_SCHEMAS,
    TABLES,
    concatenated,
    first_run,
    is_among,
    read_batches,
    read_table,
    require_size,
    table_files,
)
from nli_spark.storage.exports import as_text
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, writing_to

_RECORDS = f"{RUNS}/exports"
_FIRST_COLUMNS = [
    *("id", "predicted", "current", "probability", "top", "reason"),
    *("source", "row", "model", "run", "time"),
]
# Each of these maps becomes a column for each L1.
_PREFIX_OF_MAP = {"scores": "score_", "probabilities": "probability_"}
# The exports of formats 1 and 2 end before these.
_LAST_COLUMNS = ["author"]
_LONGEST_HEADER = 100_000
_SCHEMA = RESULT_SCHEMAS[PREDICTIONS]


class ExportRecord(BaseModel):
    """What an output folder remembers of an export: `predict` extends it, and `forget` must find it."""

    out: str
    target: str
    labels: list[str]
    # The ledger's and the file's state when the file was written. They are unset while it is being made.
    run: int = 0
    generation: str | None = None
    size: int = 0
    modified: float = 0


def require_own(out: Location, target: Location) -> None:
    """Refuse a --csv that would cost the user a file, or break the tables."""
    for name in (*TABLES, RUNS, SUMMARY_NAME, MANIFEST_NAME):
        if f"{target}/".startswith(f"{out / name}/"):
            raise OutputError(f"--csv {target} lies among the results in {out}. Give another --csv.")
    with writing_to(target, "--csv"):
        # The record comes first, as a store's file is fetched whole to show its header.
        if _untouched_record(out, target) or is_replaceable(target):
            return
    raise OutputError(
        f"{target} exists, and nli-spark did not write it as it is. Move it away, or give another --csv."
    )


def is_replaceable(target: Location) -> bool:
    """Whether nothing is there but an earlier export, be it one that a spreadsheet has saved."""
    entry = target.stat()
    if entry is None or entry.is_dir or entry.size == 0:
        return entry is None or not entry.is_dir
    with target.reading() as path, path.open(encoding="utf-8-sig", errors="replace") as lines:
        header = lines.readline(_LONGEST_HEADER)
    names = next(csv.reader([header], delimiter=";" if header.replace('"', "").startswith("id;") else ","))
    first, others = names[: len(_FIRST_COLUMNS)], names[len(_FIRST_COLUMNS) :]
    prefixes = tuple(_PREFIX_OF_MAP.values())
    return first == _FIRST_COLUMNS and all(
        name in _LAST_COLUMNS or name.startswith(prefixes) for name in others
    )


def export_csv(ledger: Ledger, target: Location, labels: Sequence[str]) -> None:
    """Bring the file up to date. It has columns for these L1s, and for all others that the rows have."""
    with writing_to(target, "--csv"):
        for _ in range(MOST_ATTEMPTS):
            run, before = ledger.settle(), target.stat()
            assert run is not None
            try:
                _update(ledger, run, target, labels)
            except OSError:
                if (ledger.settle(), target.stat()) == (run, before):
                    raise
                continue  # Another run has changed the tables or the file meanwhile.
            # With no lock, ours may have replaced a later run's export, or one made by `forget`.
            if ledger.settle() == run:
                return
    raise TemporaryError(f"Other runs on {ledger.out} kept changing it while {target} was written.")


def _update(ledger: Ledger, run: Run, target: Location, labels: Sequence[str]) -> None:
    out, record = ledger.out, _untouched_record(ledger.out, target)
    if record and record.generation == run.generation:
        if record.run >= run.number:
            return
        added = range(record.run + 1, run.number + 1)
        added_labels = _stored_labels(out, added)
        if not added_labels:  # Those runs have added no prediction.
            _save_record(out, record.model_copy(update={"run": run.number}))
            return
        if added_labels <= set(record.labels):
            # Within a generation, all that is added is current.
            _append(ledger, run, record, _rows(out, added, record.labels, repeat(True)))
            return
    _write_anew(ledger, run, target, labels)


def _write_anew(ledger: Ledger, run: Run, target: Location, labels: Sequence[str]) -> None:
    out, runs = ledger.out, range(1, run.number + 1)
    labels = sorted({*labels, *_stored_labels(out, runs)})
    record = ExportRecord(out=out.uri, target=target.uri, labels=labels)
    _save_record(out, record)  # First, so that `forget` finds the file even if this run is killed.
    current = current_predictions(read_table(ledger.folder_of(run) / INDEX_NAME, INDEX_SCHEMA))
    stored = concatenated(_predictions(out, runs, PREDICTION_KEY_SCHEMA), PREDICTION_KEY_SCHEMA)
    is_current = iter(is_among(stored, current, *PREDICTION_KEY).to_pylist())
    per_label = [prefix + label for prefix in _PREFIX_OF_MAP.values() for label in labels]
    header = [as_text(name) for name in (*_FIRST_COLUMNS, *per_label, *_LAST_COLUMNS)]
    _append(ledger, run, record, chain([header], _rows(out, runs, labels, chain(is_current, repeat(False)))))


def _append(ledger: Ledger, run: Run, record: ExportRecord, rows: Iterable[Sequence[Any]]) -> None:
    """Replace the file by the bytes that its record vouches for and these rows, and record its new state."""
    target = Location(record.target)
    if ledger.out.is_local:  # Then we hold its lock, and no draft is a living run's.
        remove_drafts(target)
    with target.writing() as draft:
        if record.size:
            with target.reading() as earlier:
                shutil.copyfile(earlier, draft)
            require_size(Location(str(draft)), record.size)
        with draft.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
        size = draft.stat().st_size
        if ledger.settle() != run:
            raise OSError(errno.ESTALE, "another run has changed the predictions")
    entry = require_size(target, size)
    state = {"run": run.number, "generation": run.generation, "size": entry.size, "modified": entry.modified}
    _save_record(ledger.out, record.model_copy(update=state))


def remove_drafts(target: Location) -> None:
    """A killed run leaves its draft of a local export, with all of its rows."""
    for entry in target.parent.children() if target.is_local else ():
        if entry.location.name.startswith(f".{target.name[:50]}.") and entry.location.name.endswith(".tmp"):
            entry.location.delete()


def _predictions(out: Location, runs: range, schema: pa.Schema) -> Iterator[pa.Table]:
    """These runs' rows. A file ends before the next one's first run, so most need not be opened."""
    files = [entry.location for entry in table_files(out / PREDICTIONS)]
    skipped = sum(first_run(file) <= runs.start for file in files[1:])
    for file in files[skipped:]:
        for rows in read_batches(file, schema):
            yield rows.filter(
                pc.and_(pc.greater_equal(rows["run"], runs.start), pc.less(rows["run"], runs.stop))
            )


def _stored_labels(out: Location, runs: range) -> set[str]:
    tables = _predictions(out, runs, pa.schema(map(_SCHEMA.field, ("scores", "run"))))
    return {label for rows in tables for label in rows["scores"].combine_chunks().keys.unique().to_pylist()}


def _rows(
    out: Location, runs: range, labels: Sequence[str], is_current: Iterator[bool]
) -> Iterator[Sequence[Any]]:
    for rows in filter(len, _predictions(out, runs, _SCHEMA)):
        seconds = rows["time"].cast(pa.timestamp("s"), safe=False)
        made = {
            "current": pa.array(islice(is_current, len(rows)), pa.bool_()),
            "top": pc.binary_join(rows["top"], " > "),
            "time": pc.strftime(seconds, "%Y-%m-%dT%H:%M:%SZ"),
        }
        columns = [
            *(made[name] if name in made else rows[name] for name in _FIRST_COLUMNS),
            *(pc.map_lookup(rows[name], label, "first") for name in _PREFIX_OF_MAP for label in labels),
            *(rows[name] for name in _LAST_COLUMNS),
        ]
        yield from zip(*map(_cells, columns), strict=True)


def _cells(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if column.type != pa.string():
        return values
    safe = {value: as_text(value) for value in set(values)}
    return [safe[value] for value in values]


def export_records(out: Location) -> list[ExportRecord]:
    records = (_read_record(entry.location) for entry in (out / _RECORDS).children())
    return [record for record in records if record]


def _untouched_record(out: Location, target: Location) -> ExportRecord | None:
    """An export's record, if the file is as we left it."""
    record, entry = _read_record(_record_file(out, target.uri)), target.stat()
    is_untouched = record and entry and (record.size, record.modified) == (entry.size, entry.modified)
    return record if is_untouched else None


def _save_record(out: Location, record: ExportRecord) -> None:
    file = _record_file(out, record.target)
    if not file.exists():
        # A schedule may name its export after the date, and remove the old ones.
        for known in export_records(out):
            if known.size and not Location(known.target).exists():
                _record_file(out, known.target).delete()
    file.write_json(record.model_dump())


def _record_file(out: Location, target: str) -> Location:
    return out / _RECORDS / f"{fingerprint(target)}.json"


def _read_record(file: Location) -> ExportRecord | None:
    try:
        return ExportRecord.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None
