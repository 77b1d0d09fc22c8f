"""Erase texts from an output of `predict`: a run that replaces each file with their rows, and adds none.

The run's manifest keeps digests of what was erased, by which later runs leave those texts out.
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import some_of
from nli_spark.errors import InputError
from nli_spark.progress import counted
from nli_spark.scheduling.index import HASH_OF_NO_TEXT, erasure_mark, load_index, save_index, stage_without
from nli_spark.scheduling.ledger import ALARM_NAME, Attempt, Ledger
from nli_spark.scheduling.rows import IDENTITY, schema_of, without
from nli_spark.scheduling.tables import PREDICTIONS, REJECTED, TABLES
from nli_spark.storage.exports import as_text
from nli_spark.storage.fingerprints import fingerprint

Rows = list[dict[str, Any]]  # each with the columns of IDENTITY


def erase(ledger: Ledger, ids: Set[str], sources: Sequence[str]) -> list[str]:
    """Erase the texts with these ids, or only those from any `sources`. Give the ids that no row ever had."""
    # It commits even if no row was found, since a commit removes what killed runs have staged.
    predictions, rejects = ledger.add_run(partial(_stage_erasure, ids, sources))
    repair(ledger)
    run = ledger.latest()
    # Other runs pass over what they fail to tidy away. Here that is an error.
    in_tables = (entry.location for table in TABLES for entry in (ledger.out / table).children())
    drafts = [file for file in in_tables if file.name.startswith(".") and file.name.endswith(".tmp")]
    for copy in *ledger.leftovers(run), *drafts:
        copy.delete()
    erased = predictions + rejects
    print(
        f"Erased {counted(len({row['id'] for row in erased}), 'text')} from {ledger.out}: "
        f"{counted(len(predictions), 'prediction')} and {counted(len(rejects), 'reject')}"
    )
    if files := sorted({row["source"] for row in erased}):
        print(f"They came from {some_of(files)}. predict leaves them out from now on")
    marks = set(run.erased)
    return [text_id for text_id in sorted(ids) if _request_mark(text_id, sources) not in marks]


def repair(ledger: Ledger) -> None:
    """If an upload of ours may have undone a later run's work, check the tables in a run of its own."""
    while ledger.uploaded_late:
        ledger.add_run(partial(_stage_erasure, set(), ()))


def _stage_erasure(ids: Set[str], sources: Sequence[str], attempt: Attempt) -> tuple[Rows, Rows]:
    """Give the predictions and the rejects that are erased."""

    def is_theirs(rows: pa.Table) -> pa.Array:
        # An id may be given as the export shows it, with an apostrophe before what looks like a formula.
        has_id = pa.array([own in ids or as_text(own) in ids for own in rows["id"].to_pylist()], pa.bool_())
        return pc.and_(has_id, pc.is_in(rows["source"], pa.array(sources))) if sources else has_id

    index = load_index(attempt)
    predictions = stage_without(attempt, PREDICTIONS, is_theirs)
    rejects = stage_without(attempt, REJECTED, is_theirs)
    erased = predictions + rejects
    if not sources:
        _refuse_shared_ids(erased)
    remaining = without(index, pa.Table.from_pylist(erased, schema_of(IDENTITY)), "id", "text_hash")
    save_index(attempt, index, remaining)

    # A text that somebody else has written too, such as "I agree.", is not erased for them.
    own_texts = {row["text_hash"] for row in erased} - {HASH_OF_NO_TEXT, *remaining["text_hash"].to_pylist()}
    requests = [_request_mark(row["id"], sources) for row in erased]
    marks = [*map(erasure_mark, erased), *map(fingerprint, own_texts), *requests]
    attempt.run.erased = sorted({*attempt.run.erased, *marks})
    # This run keeps no record of the input, whose rows and files' names may be theirs. The next reads it all.
    attempt.run.setup = ""
    if (attempt.previous_folder / ALARM_NAME).exists():
        (attempt.previous_folder / ALARM_NAME).copy_to(attempt.folder / ALARM_NAME)
    return predictions, rejects


def _request_mark(text_id: str, sources: Sequence[str]) -> str:
    """By this, an id is still known when the same command is run again after a failure."""
    return fingerprint(as_text(text_id), sources)


def _refuse_shared_ids(rows: Rows) -> None:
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
