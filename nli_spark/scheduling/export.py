"""Every prediction so far as one CSV file, which is left alone or only extended wherever that will do."""

import csv
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.plain_arrow import array
from nli_spark.errors import OutputError, TemporaryError
from nli_spark.scheduling.export_format import header, is_replaceable, rows
from nli_spark.scheduling.export_records import ExportRecord, save_record, untouched_record
from nli_spark.scheduling.history import History, current, scratch_database
from nli_spark.scheduling.ledger import RUNS, SUMMARY_NAME, Ledger, Run
from nli_spark.scheduling.parquet import Where, after_run, among, require_size
from nli_spark.scheduling.schema import PREDICTIONS, TABLES
from nli_spark.scheduling.tables import Tables
from nli_spark.storage.fingerprints import fingerprint, new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, writing_to

_MOST_ATTEMPTS = 10


class _OvertakenError(Exception):
    """Another run has changed the tables or the file meanwhile."""


def require_own(out: Location, target: Location) -> None:
    """Refuse a --csv that would cost the user a file, or break the tables."""
    if any(
        f"{target}/".startswith(f"{out / name}/") for name in (*TABLES, RUNS, SUMMARY_NAME, MANIFEST_NAME)
    ):
        raise OutputError(f"--csv {target} lies among the results in {out}. Give another --csv.")
    # The record comes first, as a store's file is fetched whole to show its header.
    with writing_to(target, "--csv"):
        if untouched_record(out, target) or is_replaceable(target):
            return
    raise OutputError(
        f"{target} exists, and nli-spark did not write it as it is. Move it away, or give another --csv."
    )


def export_csv(ledger: Ledger, target: Location, model: str, labels: Sequence[str]) -> None:
    """Bring the file up to date. `model` decides which rows are current, and has these L1s."""
    for _ in range(_MOST_ATTEMPTS):
        run = ledger.settle()
        assert run is not None
        with suppress(_OvertakenError):
            earlier = _extendable(ledger.out, target, model, run)
            # It is ahead of this run where a later one has exported meanwhile.
            if earlier and earlier.run >= run.number:
                return
            if not (earlier and _extend(ledger, run, earlier)):
                _rebuild(ledger, run, target, model, labels)
            # With no lock, ours may have replaced a later run's export, or one made by `forget`.
            _require_latest(ledger, run)
            return
    raise TemporaryError(f"Other runs on {ledger.out} kept changing it while {target} was written.")


def remove_drafts(target: Location) -> None:
    """A killed run leaves its draft of a local export, with all of its rows."""
    if target.is_local:
        for folder in Path(target.parent.uri).glob(f"{_draft_prefix(target)}*"):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)


def _extendable(out: Location, target: Location, model: str, run: Run) -> ExportRecord | None:
    """The file's record, if it is as we left it, and the tables have only grown since."""
    record = untouched_record(out, target)
    return record if record and (record.model, record.generation) == (model, run.generation) else None


def _extend(ledger: Ledger, run: Run, earlier: ExportRecord) -> bool:
    """Add the later runs' rows and say so, unless they change an earlier row or the columns."""
    tables, added = Tables.listed(ledger.out), after_run(earlier.run)
    if _stored_labels(tables, added) - set(earlier.labels):
        return False
    ids = [batch["id"] for table in TABLES for batch in tables.batches(table, ["id", "run"], added)]
    with scratch_database() as database:
        history = History(database, tables, among("id", pa.concat_arrays([array([], pa.string()), *ids])))
        results = chain.from_iterable(history.by_id())
        if any(result.scored and result.run <= earlier.run for result in results):
            return False
        is_current = _current_flags(history, earlier.model)
    record = earlier
    if history.predictions:
        added_rows = rows(tables.batches(PREDICTIONS, where=added), earlier.labels, is_current)
        record = _write(ledger, run, earlier, added_rows)
    save_record(ledger.out, record.model_copy(update={"run": run.number}))
    return True


def _rebuild(ledger: Ledger, run: Run, target: Location, model: str, labels: Sequence[str]) -> None:
    tables = Tables.listed(ledger.out)
    # Earlier models may have had other L1s.
    labels = sorted({*labels, *_stored_labels(tables)})
    with scratch_database() as database:
        is_current = _current_flags(History(database, tables), model)
    record = ExportRecord(out=ledger.out.uri, target=target.uri, model=model, labels=labels)
    # First, so that `forget` finds the file even if this run is killed.
    save_record(ledger.out, record)
    all_rows = chain([header(labels)], rows(tables.batches(PREDICTIONS), labels, is_current))
    record = _write(ledger, run, record, all_rows)
    save_record(ledger.out, record.model_copy(update={"run": run.number, "generation": run.generation}))


def _write(ledger: Ledger, run: Run, record: ExportRecord, added: Iterable[Sequence[Any]]) -> ExportRecord:
    """Replace the file by the bytes that its record vouches for and these rows, and note its new state."""
    target = Location(record.target)
    with writing_to(target, "--csv"):
        with _replacing(target) as draft:
            if record.size:
                with target.reading() as earlier:
                    shutil.copyfile(earlier, draft)
                if draft.stat().st_size != record.size:
                    raise _OvertakenError
            with draft.open("a", encoding="utf-8", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(added)
            size = draft.stat().st_size
            _require_latest(ledger, run)
        try:
            entry = require_size(target, size)
        finally:
            # A later run's export has another size, which is no failure of ours.
            _require_latest(ledger, run)
    return record.model_copy(update={"size": entry.size, "modified": entry.modified})


@contextmanager
def _replacing(target: Location) -> Iterator[Path]:
    """As `Location.writing`, but a local draft can be found by its target's name."""
    if not target.is_local:
        with target.writing() as draft:
            yield draft
        return
    remove_drafts(target)
    folder = Path(target.parent.uri) / f"{_draft_prefix(target)}{new_run_id()}"
    folder.mkdir(parents=True)
    try:
        yield folder / "draft"
        (folder / "draft").replace(target.uri)
    except FileNotFoundError:
        if folder.exists():
            raise
        # On a disk with no locks, another run has taken it for a killed run's.
        raise _OvertakenError from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(target: Location) -> str:
    return f".export-{fingerprint(target.name)}-"


def _require_latest(ledger: Ledger, run: Run) -> None:
    if ledger.settle() != run:
        raise _OvertakenError


def _current_flags(history: History, model: str) -> Iterator[bool]:
    """For each prediction that was loaded, whether it is its id's current result."""
    flags = bytearray(history.predictions)
    for results in history.by_id():
        if (result := current(results, model)) and result.scored:
            flags[result.position] = True
    # The tables may grow before they are read again. Such a draft is thrown away.
    return chain(map(bool, flags), repeat(False))


def _stored_labels(tables: Tables, where: Where | None = None) -> set[str]:
    batches = tables.batches(PREDICTIONS, ["scores", "run"], where)
    return {label for batch in batches for label in pc.unique(batch["scores"].keys).to_pylist()}
