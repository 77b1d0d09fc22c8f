"""Erase texts from an output of `predict`: a run that replaces each file with their rows, and adds none.

The run's manifest keeps digests of what was erased, by which later runs leave those texts out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import some_of
from nli_spark.errors import InputError, OutputError
from nli_spark.progress import log
from nli_spark.scheduling.changes import HASH_OF_NO_TEXT, erasure_mark
from nli_spark.scheduling.current import load_index, save_index, stage_without
from nli_spark.scheduling.export import export_csv, export_records, is_replaceable, remove_drafts
from nli_spark.scheduling.ledger import Attempt, Ledger
from nli_spark.scheduling.summary import ALARM_NAME
from nli_spark.scheduling.tables import IDENTITY_SCHEMA, RESULT_SCHEMAS, TABLES, read_table, without
from nli_spark.storage.exports import as_text
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location


@dataclass
class Erased:
    rows: Counter[str] = field(default_factory=Counter)  # by table
    ids: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    unknown_ids: list[str] = field(default_factory=list)  # given, but neither found nor erased earlier


def erase(ledger: Ledger, ids: Set[str], sources: Sequence[str] = ()) -> Erased:
    """Erase the texts with these ids. If there are `sources`, only those texts that came from these files."""
    erased = Erased()

    def prepare(attempt: Attempt) -> bool:
        nonlocal erased
        erased = _stage_erasure(attempt, ids, sources)
        # Even if no row was found, since a commit removes what killed runs have staged.
        return True

    ledger.add_run(prepare)
    repair(ledger)
    _remove_copies(ledger)
    return erased


def repair(ledger: Ledger) -> None:
    """If an upload of ours may have undone a later run's work, check the tables in a run of its own."""

    def prepare(attempt: Attempt) -> bool:
        ledger.uploaded_late, attempt.is_intact = False, False
        _stage_erasure(attempt, set(), ())
        return True

    while ledger.uploaded_late:
        ledger.add_run(prepare)


def _stage_erasure(attempt: Attempt, ids: Set[str], sources: Sequence[str]) -> Erased:
    def is_theirs(rows: pa.Table) -> pa.Array:
        # An id may be given as the export shows it, with an apostrophe before what looks like a formula.
        has_id = pa.array([own in ids or as_text(own) in ids for own in rows["id"].to_pylist()], pa.bool_())
        return pc.and_(has_id, pc.is_in(rows["source"], pa.array(sources))) if sources else has_id

    def request_mark(text_id: str) -> str:
        """By this, the same command is known when it is run again after a failure."""
        return fingerprint(as_text(text_id), sources)

    index = load_index(attempt)
    erased, marks, found = Erased(), set(attempt.run.erased), []
    for table in RESULT_SCHEMAS:
        for entry in attempt.files(table):
            rows = read_table(entry.location, IDENTITY_SCHEMA)
            if theirs := rows.filter(is_theirs(rows)).to_pylist():
                stage_without(attempt, table, entry.location, is_theirs)
                attempt.start_generation()
                erased.rows[table] += len(theirs)
                found += theirs
    if not sources:
        _refuse_shared_ids(found)
    remaining = without(index, pa.Table.from_pylist(found, IDENTITY_SCHEMA), "id", "text_hash")
    save_index(attempt, index, remaining)

    texts_of_others = set(remaining["text_hash"].to_pylist())
    for row in found:
        erased.ids.add(row["id"])
        erased.sources.add(row["source"])
        marks |= {erasure_mark(row), request_mark(row["id"])}
        # A text that somebody else has written too, such as "I agree.", is not erased for them.
        if row["text_hash"] not in texts_of_others and row["text_hash"] != HASH_OF_NO_TEXT:
            marks.add(fingerprint(row["text_hash"]))
    erased.unknown_ids = sorted(text_id for text_id in ids if request_mark(text_id) not in marks)
    attempt.run.erased = sorted(marks)
    # This run keeps no record of the input, whose rows and files' names may be theirs. The next reads it all.
    attempt.run.setup = ""
    if attempt.previous_folder and (attempt.previous_folder / ALARM_NAME).exists():
        (attempt.previous_folder / ALARM_NAME).copy_to(attempt.folder / ALARM_NAME)
    return erased


def _refuse_shared_ids(rows: list[dict[str, Any]]) -> None:
    """Different texts with one id in different files may be different people's."""
    sources, texts = defaultdict(set), defaultdict(set)
    for row in rows:
        sources[row["id"]].add(row["source"])
        texts[row["id"]].add(row["text_hash"])
    if shared := sorted(own for own in sources if len(sources[own]) > 1 and len(texts[own]) > 1):
        places = some_of(f"{own!r} in {some_of(sorted(sources[own]))}" for own in shared)
        raise InputError(
            f"Nothing was erased, as several files have different texts with one id: {places}. "
            "Name the files whose texts are to be erased with --source."
        )


def _remove_copies(ledger: Ledger) -> None:
    """Other runs pass over what they fail to tidy away. Here that is an error."""
    run = ledger.settle()
    assert run is not None
    in_tables = (entry.location for table in TABLES for entry in (ledger.out / table).children())
    drafts = [file for file in in_tables if file.name.startswith(".") and file.name.endswith(".tmp")]
    for copy in *ledger.leftovers(run), *drafts:
        copy.delete()


def renew_exports(ledger: Ledger, named: Location | None) -> list[Location]:
    """Bring the export that is named and those on record up to date, and give them."""
    labels_of_export: dict[Location, list[str]] = {named: []} if named else {}
    for record in export_records(ledger.out):
        target = Location(record.target)
        if record.out != ledger.out.uri and Location(record.out).exists() and target != named:
            # This folder is a copy of that one.
            log.warning("Warning: %s is left as it is: it is the export of %s.", target, record.out)
            continue
        remove_drafts(target)
        if target.exists():
            labels_of_export[target] = record.labels
        else:
            log.warning("Warning: the export %s is gone. If it was moved, name it with --csv.", target)
    edited = []
    for target, labels in labels_of_export.items():
        if is_replaceable(target):
            export_csv(ledger, target, labels)
        else:
            edited.append(str(target))
    if edited:
        raise OutputError(
            f"The rows are erased from {ledger.out}, but not from {', '.join(edited)}, which nli-spark "
            "did not write as it is. Remove them there yourself, or delete that file."
        )
    return list(labels_of_export)
