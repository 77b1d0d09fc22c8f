"""Erase texts from an output of `predict`: a run that replaces each file with their rows, and adds none."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.plain_arrow import array
from nli_spark.errors import OutputError
from nli_spark.progress import log
from nli_spark.scheduling.export import export_csv, remove_drafts
from nli_spark.scheduling.export_format import is_replaceable
from nli_spark.scheduling.export_records import all_records
from nli_spark.scheduling.ledger import SUMMARY_NAME, Attempt, Ledger
from nli_spark.scheduling.merging import merge_small_files
from nli_spark.scheduling.parquet import among, read_batches
from nli_spark.scheduling.schema import TABLES
from nli_spark.scheduling.tables import MERGED_FOLDER, Tables
from nli_spark.storage.location import Location


@dataclass
class Erased:
    rows: Counter[str] = field(default_factory=Counter)  # by table
    ids: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    unfinished: set[Location] = field(default_factory=set)  # files that another run's upload may replace


def erase_rows(ledger: Ledger, ids: Set[str]) -> Erased:
    erased = Erased()

    def prepare(attempt: Attempt) -> bool:
        nonlocal erased
        erased = _stage_without(attempt, ids)
        if erased.ids:
            attempt.generation = attempt.folder.name
        # Even with no such rows: the commit removes the inventories, and what killed runs have staged.
        # The run has no inventory of its own, so the next one reads the whole input.
        return True

    ledger.settle()
    merge_small_files(Tables.listed(ledger.out))
    ledger.add_run(prepare)
    _remove_copies(ledger)
    return erased


def renew_exports(ledger: Ledger, named: Location | None) -> list[Location]:
    """Bring the export that is named and those on record up to date, and give them."""
    exports = _recorded_exports(ledger.out, named)
    if named and named not in exports:
        summary = ledger.out / SUMMARY_NAME
        exports[named] = (summary.read_json()["model"] if summary.exists() else "", [])
    edited = []
    for target, (model, labels) in exports.items():
        if is_replaceable(target):
            export_csv(ledger, target, model, labels)
        else:
            edited.append(str(target))
    if edited:
        raise OutputError(
            f"The rows are erased from {ledger.out}, but not from {', '.join(edited)}, which nli-spark "
            "did not write as it is. Remove them there yourself, or delete that file."
        )
    return list(exports)


def _recorded_exports(out: Location, named: Location | None) -> dict[Location, tuple[str, list[str]]]:
    """The model and the L1s of each export that is still there."""
    exports = {}
    for record in all_records(out):
        target = Location(record.target)
        if record.out != out.uri and Location(record.out).exists() and target != named:
            # This folder is a copy of that one.
            log.warning("Warning: %s is left as it is: it is the export of %s.", target, record.out)
            continue
        remove_drafts(target)
        if target.exists():
            exports[target] = (record.model, record.labels)
        else:
            log.warning("Warning: the export %s is gone. If it was moved, name it with --csv.", target)
    return exports


def _stage_without(attempt: Attempt, ids: Set[str]) -> Erased:
    erased, theirs = Erased(), among("id", array(list(ids), pa.string()))
    for table in TABLES:
        for entry in attempt.tables.files[table]:
            file = entry.location
            their_batches = read_batches(file, ["id", "source"], theirs)
            found = [row for batch in their_batches for row in batch.to_pylist()]
            if not found:
                continue
            with attempt.replacing(table, file.name) as writer:
                for batch in read_batches(file):
                    writer.write(batch.filter(pc.invert(theirs.mask(batch))))
            erased.rows[table] += len(found)
            erased.ids.update(row["id"] for row in found)
            erased.sources.update(row["source"] for row in found)
            erased.unfinished |= {file} & attempt.unfinished
    return erased


def _remove_copies(ledger: Ledger) -> None:
    """Other runs pass over what they fail to tidy away. Here that is an error."""
    run = ledger.settle()
    assert run is not None
    in_tables = (entry.location for table in TABLES for entry in (ledger.out / table).children())
    drafts = [file for file in in_tables if file.name.startswith(".") and file.name.endswith(".tmp")]
    for copy in *ledger.leftovers(run), ledger.out / MERGED_FOLDER, *drafts:
        copy.delete()
