"""Sort the input into outcomes, and stage the rejects and the new inventory.

Only the ids of files that are new, changed or gone are looked at. The rest of the inventory is copied.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby, islice
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.plain_arrow import array, record_batch
from nli_spark.scheduling.changes import Decision, Row, decide, rivals
from nli_spark.scheduling.history import History, columns, insert, scratch_database
from nli_spark.scheduling.intake import Intake
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.parquet import ROWS_AT_A_TIME, RowWriter, among, read_batches, writing_rows
from nli_spark.scheduling.schema import INVENTORY_SCHEMA, REFUSAL_SCHEMA, REJECTED, ROW_SCHEMA, Outcome
from nli_spark.scheduling.scoring import NewTexts, stamped
from nli_spark.storage.location import Location

_INVENTORY = "inventory.parquet"


@dataclass
class Findings:
    counts: Counter[Outcome] = field(default_factory=Counter)
    # By file. One that cannot be read weighs as the texts that it probably holds.
    rejected_texts: Counter[str] = field(default_factory=Counter)
    first_reasons: dict[str, str] = field(default_factory=dict)
    superseded: int = 0  # texts that lose their id to another file's
    rival_files: set[str] = field(default_factory=set)


def triage(attempt: Attempt, base: Location | None, intake: Intake, model: str) -> tuple[Findings, NewTexts]:
    """`base` is the folder of the run whose inventory has the rows of the unread files."""
    found, new = Findings(), NewTexts(intake.spool)
    with scratch_database() as database:
        database.execute(f"CREATE TABLE input ({', '.join(Row._fields)})")
        database.execute(f"CREATE TABLE rejects ({', '.join(REFUSAL_SCHEMA.names)})")
        with writing_rows(attempt.folder / _INVENTORY, INVENTORY_SCHEMA) as inventory:
            ids = _load_spool(database, intake)
            if base:
                _carry_over(database, base / _INVENTORY, intake, ids, inventory, found)
            history = History(database, attempt.tables, among("id", ids))
            decisions = _decisions(database, history, model, found)
            while some := list(islice(decisions, ROWS_AT_A_TIME)):
                new.add(one.row for one in some if one.outcome == Outcome.SCORED)
                _note_rejects(database, [one for one in some if one.outcome == Outcome.REJECTED], found)
                found.counts.update(one.outcome for one in some)
                remembered = [(*one.row[: len(ROW_SCHEMA)], one.outcome.value) for one in some]
                inventory.write(_as_batch(remembered, INVENTORY_SCHEMA))
        if found.counts[Outcome.REJECTED]:
            _stage_rejects(database, attempt, model)
    return found, new


def _load_spool(database: sqlite3.Connection, intake: Intake) -> pa.Array:
    """Insert the rows that were just read, and give their ids."""
    ids, loaded = [array([], pa.string())], 0
    for batch in intake.spool.batches():
        sizes = pc.utf8_length(batch["text"]).to_pylist()
        cells = (*columns(batch, ROW_SCHEMA.names), count(loaded), sizes, batch["weight"].to_pylist())
        insert(database, "input", len(Row._fields), zip(*cells, strict=False))
        # A copy, as the column shares its memory with the texts.
        ids.append(pc.unique(batch["id"]))
        loaded += len(batch)
    return pa.concat_arrays(ids)


def _carry_over(
    database: sqlite3.Connection,
    earlier: Location,
    intake: Intake,
    read_ids: pa.Array,
    inventory: RowWriter,
    found: Findings,
) -> None:
    """Copy the earlier rows whose outcome cannot change, and insert the others of the unread files."""
    outdated = among("source", array(intake.outdated, pa.string()))
    ids = [read_ids]
    if intake.outdated:
        ids += (batch["id"] for batch in read_batches(earlier, ["id", "source"], outdated))
    affected = among("id", pa.concat_arrays(ids))
    for batch in read_batches(earlier):
        is_affected = affected.mask(batch)
        again = batch.filter(pc.and_not(is_affected, outdated.mask(batch)))
        rows = (Row(*cells) for cells in zip(*columns(again, ROW_SCHEMA.names), strict=True))
        insert(database, "input", len(Row._fields), rows)
        kept = batch.filter(pc.invert(is_affected))
        inventory.write(kept)
        for tally in pc.value_counts(kept["outcome"]).to_pylist():
            found.counts[Outcome(tally["values"]).a_run_later] += tally["counts"]


def _decisions(
    database: sqlite3.Connection, history: History, model: str, found: Findings
) -> Iterator[Decision]:
    in_order = map(Row._make, database.execute("SELECT * FROM input ORDER BY id"))
    for text_id, rows in groupby(in_order, attrgetter("id")):
        results = history.of(text_id)
        decisions = list(decide(list(rows), results, model))
        if files := rivals(decisions, results):
            found.superseded += len(files) - 1
            found.rival_files |= files
        yield from decisions


def _note_rejects(database: sqlite3.Connection, rejects: Iterable[Decision], found: Findings) -> None:
    for row, _, reason, duplicate_id in rejects:
        cells = (row.id, reason, duplicate_id, row.source, row.row, *row.content)
        insert(database, "rejects", len(cells), [cells])
        found.rejected_texts[row.source] += row.weight
        found.first_reasons.setdefault(row.source, str(reason))


def _stage_rejects(database: sqlite3.Connection, attempt: Attempt, model: str) -> None:
    rejects = database.execute("SELECT * FROM rejects ORDER BY source, row")
    chunks = iter(lambda: rejects.fetchmany(ROWS_AT_A_TIME), [])
    with attempt.adding_to(REJECTED) as writer:
        for batch in stamped((_as_batch(rows, REFUSAL_SCHEMA) for rows in chunks), model, attempt.number):
            writer.write(batch)


def _as_batch(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.RecordBatch:
    return record_batch(dict(zip(schema.names, zip(*rows, strict=True), strict=True)), schema)
