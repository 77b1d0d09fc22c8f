"""One run of `predict`: read the changed files, compare their rows with the index, and score what is new.

The texts pass from step to step as Parquet parts in the attempt's folder. The driver holds only their hashes.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.discovery import essay_files
from nli_spark.corpus.labels import some_of
from nli_spark.corpus.metadata import sheet_state
from nli_spark.model.model import Model
from nli_spark.progress import log
from nli_spark.scheduling.changes import compare, count_outcomes, is_replaced, superseded, updated_index
from nli_spark.scheduling.current import load_index, save_index
from nli_spark.scheduling.forgetting import repair
from nli_spark.scheduling.inbox import Inbox, with_hashes
from nli_spark.scheduling.ledger import Attempt, Ledger
from nli_spark.scheduling.summary import ALARM_NAME, Summary, counted
from nli_spark.scheduling.tables import (
    IDENTITY_SCHEMA,
    INPUT_ORDER,
    PREDICTIONS,
    REJECTED,
    RESULT_SCHEMAS,
    in_row_groups,
    keys,
    where,
    with_constants,
)
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.parts import read_parts

_PLACE = ("source", "row", "id")


def score_what_is_new(settings: Settings, runner: Runner, model: Model, ledger: Ledger) -> Summary:
    """Add a run to the ledger, unless nothing has changed."""
    summary = Summary(ledger.out, model.fingerprint)

    def prepare(attempt: Attempt) -> bool:
        nonlocal summary
        summary = Summary(ledger.out, model.fingerprint, started=summary.started)
        return _prepare(settings, runner, model, attempt, summary)

    number = ledger.add_run(prepare)
    summary.run = number
    repair(ledger)
    return summary


def _prepare(settings: Settings, runner: Runner, model: Model, attempt: Attempt, summary: Summary) -> bool:
    """Stage the run and fill in the summary. Say whether there is anything to commit."""
    # The previous run's record of the input holds while its results stand and the settings are the same.
    setup = _setup(settings, model)
    earlier = attempt.previous_folder if attempt.is_intact and attempt.run.setup == setup else None
    inbox = Inbox(essay_files(settings.essays), earlier)
    summary.files = len(inbox.files)
    # The alarm records too many rejects. While it stands, even an unchanged input is judged again.
    if earlier and inbox.is_unchanged and not (earlier / ALARM_NAME).exists():
        summary.counts, summary.erased = Counter(attempt.run.counts), inbox.erased_texts
        return False

    with summary.step("read", "Reading new and changed files"):
        rows = inbox.read(settings, runner, model, attempt)
    summary.files_read, summary.unfinished_files = len(inbox.changed_files), inbox.unfinished_files
    summary.erased = inbox.erased_texts
    with summary.step("compare", "Comparing with earlier runs"):
        index = load_index(attempt)
        compared = compare(rows, index, model.fingerprint, attempt.run.number)
    summary.counts = count_outcomes(rows, compared, attempt.run.number)
    summary.judge_rejects(attempt, compared, settings.predict)
    if earlier and rows.equals(inbox.earlier_rows):
        inbox.save_stamps(earlier)  # Files that were only touched need not be read yet again.
        summary.alarm_file = earlier / ALARM_NAME
        return False

    is_new = pc.equal(compared["run"], attempt.run.number)
    if count := summary.counts["scored"]:
        with summary.step("score", f"Scoring {counted(count, 'text')}"):
            _stage_predictions(settings, model, attempt, where(compared, pc.and_(is_new, compared["scored"])))
    if summary.counts["rejected"]:
        new_rejects = compared.filter(pc.and_not(is_new, compared["scored"]))
        _stage(attempt, REJECTED, model, new_rejects.to_batches())
    for table in RESULT_SCHEMAS:
        if not attempt.files(table):  # A table can be read only if it has a file.
            attempt.add(table, [])
    replaced = is_replaced(index, rows, [file.source for file in inbox.files])
    summary.superseded = _warn_of_superseded(superseded(index, rows, replaced))

    attempt.run.setup = setup
    # These are the counts of a next run that finds nothing changed, so this run's results count as old.
    attempt.run.counts = dict(count_outcomes(rows, compared, attempt.run.number + 1))
    attempt.run.pooling[model.fingerprint] = model.pooling(settings.undetermined)
    save_index(attempt, index, updated_index(index, compared, replaced))
    inbox.save(rows, attempt.folder)
    summary.store_alarm(reported=False)
    return True


def _setup(settings: Settings, model: Model) -> str:
    """What all files' rows depend on. Each file's stamp has its own encoding."""
    reading = settings.essays.model_dump(mode="json", exclude={"encoding", "encodings"})
    return fingerprint(model.fingerprint, reading, sheet_state(settings.essays), settings.undetermined)


def _stage_predictions(settings: Settings, model: Model, attempt: Attempt, new: pa.Table) -> None:
    """Score those of the texts that were read which are among the `new` rows."""
    select = _NewTexts(keys(new, *_PLACE), fingerprint(model.limits(settings.undetermined)))
    answers = attempt.staged / "answers"
    try:
        model.answer_table(attempt.texts, answers, settings.undetermined, IDENTITY_SCHEMA, select)
    finally:
        # A model's files are read late. If it was trained anew meanwhile, that explains any failure.
        model.require_unchanged()
    _stage(attempt, PREDICTIONS, model, read_parts(answers))


@dataclass
class _NewTexts:
    """A task's first step, which drops the texts that need no scoring and adds the others' hashes."""

    places: pa.ChunkedArray
    limits: str

    @cached_property
    def _places(self) -> frozenset[str]:
        return frozenset(self.places.to_pylist())

    def __call__(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        texts = texts.filter(texts["problem"].is_null())
        is_new = [place in self._places for place in keys(texts, *_PLACE).to_pylist()]
        return with_hashes(texts.filter(pa.array(is_new, pa.bool_())), self.limits, file_states={})


def _stage(attempt: Attempt, table: str, model: Model, batches: Iterable[pa.RecordBatch]) -> None:
    of_run = {"model": model.fingerprint, "run": attempt.run.number, "time": datetime.now(UTC)}
    # Tasks give their rows in any order.
    groups = (rows.sort_by(INPUT_ORDER) for rows in in_row_groups(batches))
    attempt.add(table, (with_constants(rows, of_run) for rows in groups))


def _warn_of_superseded(texts: pa.Table) -> int:
    if len(texts):
        log.warning(
            "Warning: %s of %s superseded, as the file has left the input and another has the same ids. "
            "If these are no revisions, give each text its own id, or none with --set essays.columns.id=",
            counted(len(texts), "text"),
            some_of(sorted(pc.unique(texts["source"]).to_pylist())),
        )
    return len(texts)
