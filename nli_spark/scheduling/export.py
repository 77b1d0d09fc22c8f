"""Every prediction so far as one CSV file, which is left alone or only extended wherever that will do."""

import csv
import errno
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.progress import log
from nli_spark.scheduling.forgetting import repair
from nli_spark.scheduling.index import current_after
from nli_spark.scheduling.ledger import MOST_ATTEMPTS, OWN_NAMES, RUNS, Ledger, Run
from nli_spark.scheduling.rows import PREDICTION_KEY, lookup_among, with_columns
from nli_spark.scheduling.tables import PREDICTIONS, TABLES, read_runs, require_size, table_files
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


def named_export(out: Location, path: str | None) -> Location | None:
    """The file that --csv names. Refuse one that would cost the user a file, or break the tables."""
    if not path:
        return None
    target = Location.parse(path)
    if any(f"{target}/".startswith(f"{out / name}/") for name in (*OWN_NAMES, MANIFEST_NAME)):
        raise OutputError(f"--csv {target} lies among the results in {out}. Give another --csv.")
    with writing_to(target, "--csv"):
        # The record comes first, as a store's file is fetched whole to show its header.
        if _untouched_record(out, target) or _is_replaceable(target):
            return target
    raise OutputError(
        f"{target} exists, and nli-spark did not write it as it is. Move it away, or give another --csv."
    )


def _is_replaceable(target: Location) -> bool:
    """Whether nothing is there but an earlier export, be it one that a spreadsheet has saved."""
    entry = target.stat()
    if entry and entry.is_dir:
        return False
    if entry is None or entry.size == 0:
        return True
    with target.reading() as path, path.open(encoding="utf-8-sig", errors="replace") as lines:
        header = lines.readline(_LONGEST_HEADER)
    names = next(csv.reader([header], delimiter=";" if header.replace('"', "").startswith("id;") else ","))
    fixed = [name for name in names if not name.startswith(tuple(_PREFIX_OF_MAP.values()))]
    return fixed in (_FIRST_COLUMNS, _FIRST_COLUMNS + _LAST_COLUMNS)


def export_csv(ledger: Ledger, target: Location, labels: Sequence[str]) -> None:
    """Bring the file up to date. It has columns for these L1s, and for all others that the rows have."""
    with writing_to(target, "--csv"):
        for _ in range(MOST_ATTEMPTS):
            repair(ledger)  # In the last round, `settle` may have uploaded erased rows.
            run, before = ledger.settle(), target.stat()
            try:
                _update(ledger, run, target, labels)
            except OSError:
                if (ledger.latest(), target.stat()) == (run, before):
                    raise
                continue  # Another run has changed the tables or the file meanwhile.
            # With no lock, ours may have replaced a later run's export, or one made by `forget`.
            if ledger.latest() == run:
                return
    raise TemporaryError(f"Other runs on {ledger.out} kept changing it while {target} was written.")


def renew_exports(ledger: Ledger, named: Location | None) -> list[Location]:
    """Bring the export that is named and those on record up to date, and give them."""
    labels_of_export: dict[Location, list[str]] = {named: []} if named else {}
    for record in _records(ledger.out):
        target = Location(record.target)
        if record.out != ledger.out.uri and Location(record.out).exists() and target != named:
            # This folder is a copy of that one.
            log.warning("Warning: %s is left as it is: it is the export of %s.", target, record.out)
            continue
        _remove_drafts(target)
        if target.exists():
            labels_of_export[target] = record.labels
        else:
            log.warning("Warning: the export %s is gone. If it was moved, name it with --csv.", target)
    edited = []
    for target, labels in labels_of_export.items():
        if _is_replaceable(target):
            export_csv(ledger, target, labels)
        else:
            edited.append(str(target))
    if edited:
        raise OutputError(
            f"The rows are erased from {ledger.out}, but not from {', '.join(edited)}, which nli-spark "
            "did not write as it is. Remove them there yourself, or delete that file."
        )
    return list(labels_of_export)


def _update(ledger: Ledger, run: Run, target: Location, labels: Sequence[str]) -> None:
    out, record = ledger.out, _untouched_record(ledger.out, target)
    if record and record.generation == run.generation:  # Then none of its rows has changed.
        if record.run >= run.number:
            return
        added_labels = _stored_labels(out, range(record.run + 1, run.number + 1))
        if not added_labels:  # Those runs have added no prediction.
            _save_record(out, record.model_copy(update={"run": run.number}))
            return
        if added_labels <= set(record.labels):
            _extend(ledger, run, record)
            return
    labels = sorted({*labels, *_stored_labels(out, range(1, run.number + 1))})
    record = ExportRecord(out=out.uri, target=target.uri, labels=labels)
    _save_record(out, record)  # First, so that `forget` finds the file even if this run is killed.
    _extend(ledger, run, record)


def _extend(ledger: Ledger, run: Run, record: ExportRecord) -> None:
    """Replace the file by the bytes that its record vouches for and the later runs' rows, and record that."""
    target = Location(record.target)
    if ledger.out.is_local:  # Then we hold its lock, and no draft is a living run's.
        _remove_drafts(target)
    with target.writing() as draft:
        if record.size:
            with target.reading() as earlier:
                shutil.copyfile(earlier, draft)
            require_size(Location(str(draft)), record.size)
        with draft.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            writer.writerows(_lines(ledger, run, record))
        size = draft.stat().st_size
        if ledger.latest() != run:
            raise OSError(errno.ESTALE, "another run has changed the predictions")
    entry = require_size(target, size)
    state = {"run": run.number, "generation": run.generation, "size": entry.size, "modified": entry.modified}
    _save_record(ledger.out, record.model_copy(update=state))


def _remove_drafts(target: Location) -> None:
    """A killed run leaves its draft of a local export, with all of its rows."""
    for entry in target.parent.children() if target.is_local else ():
        if entry.location.name.startswith(f".{target.name[:50]}.") and entry.location.name.endswith(".tmp"):
            entry.location.delete()


def _stored_labels(out: Location, runs: range) -> set[str]:
    tables = read_runs(table_files(out / PREDICTIONS), runs, ("scores", "run"))
    return {label for rows in tables for label in rows["scores"].combine_chunks().keys.unique().to_pylist()}


def _lines(ledger: Ledger, run: Run, record: ExportRecord) -> Iterator[Sequence[Any]]:
    """The cells of each line that the recorded file lacks after this run."""
    per_label = {
        prefix + label: (name, label) for name, prefix in _PREFIX_OF_MAP.items() for label in record.labels
    }
    if not record.size:
        yield [as_text(name) for name in (*_FIRST_COLUMNS, *per_label, *_LAST_COLUMNS)]
    current = current_after(ledger.folder_of(run))
    is_current = lookup_among(current.filter(pc.greater(current["run"], record.run)), *PREDICTION_KEY)
    files, runs = table_files(ledger.out / PREDICTIONS), range(record.run + 1, run.number + 1)
    for rows in filter(len, read_runs(files, runs, TABLES[PREDICTIONS])):
        time = pc.strftime(rows["time"].cast(pa.timestamp("s"), safe=False), "%Y-%m-%dT%H:%M:%SZ")
        rows = with_columns(rows, current=is_current(rows), top=pc.binary_join(rows["top"], " > "), time=time)
        of_labels = [pc.map_lookup(rows[name], label, "first") for name, label in per_label.values()]
        columns = [*rows.select(_FIRST_COLUMNS).columns, *of_labels, *rows.select(_LAST_COLUMNS).columns]
        yield from zip(*map(_cells, columns), strict=True)


def _cells(column: pa.Array) -> Iterable[Any]:
    values: list[Any] = column.to_pylist()
    return map(cache(as_text), values) if column.type == pa.string() else values


def _records(out: Location) -> list[ExportRecord]:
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
        for known in _records(out):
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
