"""One run of `predict`, from the listing of its input to its commit."""

import tempfile
from collections import Counter
from typing import IO

from nli_spark.corpus.essays import sheet_state
from nli_spark.model.model import Model
from nli_spark.scheduling.intake import load_files, save_files, take_in
from nli_spark.scheduling.ledger import FORMAT_VERSION, Attempt, Ledger, Run
from nli_spark.scheduling.merging import merge_small_files
from nli_spark.scheduling.schema import TABLES, Outcome
from nli_spark.scheduling.scoring import stage_predictions
from nli_spark.scheduling.summary import Summary, counted
from nli_spark.scheduling.tables import Tables
from nli_spark.scheduling.triage import Findings, triage
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint

_FILES_NAME = "files.parquet"
# Committed with a run that has too many rejects. If that run then fails, the next one reports them.
_UNREPORTED_NAME = "unreported-rejects.txt"


def score_what_is_new(settings: Settings, runner: Runner, model: Model, ledger: Ledger) -> Summary:
    """Add a run to the ledger, unless nothing has changed."""
    summary = Summary(ledger.out, model.fingerprint)

    def prepare(attempt: Attempt) -> bool:
        # The file has no name, so a kill leaves no text behind.
        with tempfile.TemporaryFile() as spool:
            changed = _prepare(settings, runner, model, ledger, attempt, spool, summary)
        own = summary.rejects_beyond(settings.predict.max_rejected)
        summary.too_many_rejects = own or _unreported_rejects(ledger, attempt.previous)
        if changed and summary.too_many_rejects:
            (attempt.folder / _UNREPORTED_NAME).write_text(summary.too_many_rejects)
        return changed

    ledger.settle()
    merge_small_files(Tables.listed(ledger.out))
    summary.run = ledger.add_run(prepare)
    return summary


def mark_rejects_reported(ledger: Ledger) -> None:
    if run := ledger.settle():
        (ledger.folder_of(run) / _UNREPORTED_NAME).delete()


def _unreported_rejects(ledger: Ledger, run: Run | None) -> str | None:
    try:
        return (ledger.folder_of(run) / _UNREPORTED_NAME).read_bytes().decode() if run else None
    except FileNotFoundError:
        return None


def _prepare(
    settings: Settings,
    runner: Runner,
    model: Model,
    ledger: Ledger,
    attempt: Attempt,
    spool: IO[bytes],
    summary: Summary,
) -> bool:
    """Fill the attempt and the summary, and say whether there is anything to commit."""
    attempt.setup, previous, base = _setup(settings, model), attempt.previous, None
    # An inventory vouches for results only while they are of this setup and still in the tables.
    if previous and (previous.setup, previous.tables) == (attempt.setup, attempt.tables.fingerprint):
        base = ledger.folder_of(previous)
    with summary.step("read", "Reading new and changed files"):
        known = load_files(base / _FILES_NAME) if base else None
        intake = take_in(settings, known, spool, model.conllu_layers)
    summary.files, summary.files_read = len(intake.files), intake.files_read
    if previous and base and not intake.changed:
        # Files that have settled, or were only touched, need not be read yet again.
        if intake.files != known:
            save_files(intake.files, base / _FILES_NAME)
        summary.found = Findings(_a_run_later(previous.counts))
        return False
    with summary.step("compare", "Comparing with earlier runs"):
        summary.found, new = triage(attempt, base, intake, model.fingerprint)
        save_files(intake.files, attempt.folder / _FILES_NAME)
    if count := summary.found.counts[Outcome.SCORED]:
        with summary.step("score", f"Scoring {counted(count, 'text')}"):
            try:
                stage_predictions(settings, runner, attempt, new, model)
            finally:
                # A model's files are read late. If it was trained anew meanwhile, that explains any failure.
                model.require_unchanged()
    for table in TABLES:
        if not (attempt.tables.files[table] or (attempt.scratch / table).children()):
            # A table can be read only if it has a file.
            with attempt.adding_to(table):
                pass
    attempt.counts = summary.counts
    return True


def _setup(settings: Settings, model: Model) -> str:
    """What all files' rows depend on. Each file's own state has its encoding."""
    reading = settings.essays.model_dump(mode="json", exclude={"encoding", "encodings"})
    return fingerprint(
        FORMAT_VERSION, model.fingerprint, reading, sheet_state(settings.essays), settings.undetermined
    )


def _a_run_later(counts: dict[str, int]) -> Counter[Outcome]:
    later = Counter[Outcome]()
    for name, count in counts.items():
        later[Outcome(name).a_run_later] += count
    return later
