"""The jobs that give a model's answers, and the one that erases them."""

import io
import shutil
import sys
from collections.abc import Iterable, Set
from typing import TYPE_CHECKING, Any

from nli_spark.errors import InputError, SettingsError, TooManyRejectsError
from nli_spark.jobs.job import ESSAYS, MODEL, READING, THRESHOLD, Flag, job, needs
from nli_spark.jobs.training import named_model
from nli_spark.progress import counted, log, progress
from nli_spark.settings import ForgetSettings, Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import check_apart, open_output, taking_turns, writing_to
from nli_spark.storage.scratch import scratch_folder
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    import pyarrow as pa

    from nli_spark.model.model import Model


@job(
    MODEL,
    Flag("--text", "identify.text", "STRING"),
    Flag("--essays", "essays.path", "PATH"),
    *READING,
    THRESHOLD,
    Flag("--json", "identify.as_json", None),
    Flag("--labels", "identify.labels", None),
    example='--model model --text "I am agree with this statement, because ..."',
    writes=False,
)
def run_identify(settings: Settings, cache: StageCache, runner: Runner, _: Location) -> None:
    """Print the L1 of a string, of the texts in a file, or of standard input."""
    from nli_spark.report.answers import json_lines, label_lines, plain_lines

    if settings.identify.text is not None and settings.essays.path:
        raise SettingsError("Both --text and --essays are given. Give one, or neither for standard input.")
    if settings.identify.labels and settings.identify.as_json:
        raise SettingsError("Both --labels and --json are given. Give one.")
    model = named_model(settings, cache, runner)
    texts, writers = _answers(settings, model)
    if settings.identify.labels:
        lines = label_lines(texts)
    else:
        lines = json_lines(texts, writers) if settings.identify.as_json else plain_lines(texts, writers)
    for line in lines:
        print(line)
    if model.notice:
        log.info(model.notice)
    _report_unread(texts, settings)


def _report_unread(texts: list[dict[str, Any]], settings: Settings) -> None:
    from nli_spark.corpus.schema import EMPTY

    reasons = [text["reason"] for text in texts if "predicted" not in text]
    if len(reasons) == len(texts):
        raise InputError(f"{settings.essays.name or 'Standard input'} has no text that can be read.")
    # In a file with a text on each line, an empty line is no fault.
    if faults := [reason for reason in reasons if (reason, settings.essays.format) != (EMPTY, "lines")]:
        message = f"{len(faults):,} of {len(texts):,} texts could not be read. Of the first: {faults[0]}."
        if len(faults) / len(texts) > settings.predict.max_rejected:
            raise TooManyRejectsError(message)
        log.warning(message)


def _answers(settings: Settings, model: "Model") -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Those for the texts, in the input's order, and those for their writers."""
    import pyarrow as pa

    from nli_spark.model.verdicts import writer_answers

    texts, scored = [], []
    for batch in _given_texts(settings, model.conllu_layers):
        readable = batch.filter(batch["problem"].is_null())
        with progress("Scoring the texts"):
            verdicts = model.answers(readable)
        scored.append(verdicts.append_column("author", readable["author"]))
        found = iter(verdicts.drop_columns("scores").to_pylist(maps_as_pydicts="strict"))
        for text in batch.select(["id", "author", "problem"]).to_pylist():
            texts.append(text | ({"reason": text["problem"]} if text["problem"] else next(found)))
    if not scored:
        return [], []
    writers = writer_answers(pa.Table.from_batches(scored), model.pooling())
    return texts, writers.to_pylist(maps_as_pydicts="strict")


def _given_texts(settings: Settings, layers: Set[str]) -> Iterable["pa.RecordBatch"]:
    """Batches of READ_SCHEMA. A text in a file must bring these `layers` as CoNLL-U."""
    import pyarrow as pa

    from nli_spark.corpus.schema import READ_SCHEMA

    essays, text = settings.essays, settings.identify.text
    if text is None and not (essays.path or essays.format or settings.identify.labels):
        text = _standard_input(essays)
    if text is not None:
        form = "tokenized" if essays.tokenized else "raw"
        return [pa.RecordBatch.from_pylist([{"text": text, "form": form}], READ_SCHEMA)]
    from nli_spark.corpus.reading import read_essays  # A single text need not wait for the readers.

    if not essays.path:
        copy = scratch_folder() / "standard-input.txt"
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        essays = settings.changed({"essays.path": str(copy)}).essays
    return read_essays(essays, layers=layers)


def _standard_input(settings: EssaySettings) -> str:
    """All of it is one text. Of a text that is too long, enough is read to show that."""
    if sys.stdin.isatty():
        log.info("Type or paste the text, and end it with Ctrl-D on a line of its own.")
    try:
        text = io.TextIOWrapper(sys.stdin.buffer, settings.encoding).read(5 * settings.max_characters)
    except UnicodeError:
        raise InputError(
            f"Standard input is not in the encoding {settings.encoding}. Name its own with --encoding."
        ) from None
    if not text.strip():
        raise InputError("No text was given. Give --text STRING or --essays PATH, or pipe a text in.")
    return text


@job(
    MODEL,
    ESSAYS,
    *READING,
    THRESHOLD,
    Flag("--csv", "predict.csv", "FILE"),
    Flag("--max-rejected", "predict.max_rejected", "SHARE"),
    Flag("--accept-rejects", "predict.accept_rejects", None),
    example="--model model --essays inbox --out scored --csv scored.csv",
)
def run_predict(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Score the essays that are new or changed since the last run, and add them to the results."""
    from nli_spark.scheduling.export import export_csv, named_export
    from nli_spark.scheduling.ledger import Ledger
    from nli_spark.scheduling.runs import score_what_is_new

    csv = named_export(out, settings.predict.csv)
    for path in settings.essays.paths:
        check_apart(Location.parse(path), {"--out": out, "--work": cache.folder, "--csv": csv}, "essays")
    model = named_model(settings, cache, runner)
    # Taking turns only saves work. The ledger makes overlap safe.
    with writing_to(out), taking_turns(out):
        ledger = Ledger(out)
        summary = score_what_is_new(runner, model, ledger)
        summary.save()  # Before the export too, so that its failure does not hide this run's counts.
        if csv:
            with summary.step("export", f"Exporting to {csv}"):
                export_csv(ledger, csv, model.labels)
            summary.save()
        print(summary.describe())
        if model.notice:
            print(model.notice)
        summary.store_alarm(reported=True)
    if summary.too_many_rejects:
        raise TooManyRejectsError(summary.too_many_rejects)


@job(
    Flag("--ids", "forget.ids", "ID", many=True),
    Flag("--ids-file", "forget.ids_file", "FILE"),
    Flag("--source", "forget.sources", "FILE", many=True),
    Flag("--csv", "predict.csv", "FILE"),
    example="--out scored --ids 00012 00047",
)
def run_forget(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Erase some texts' results from an output of predict, and from its exports."""
    from nli_spark.corpus.labels import some_of, tidy
    from nli_spark.scheduling.export import named_export, renew_exports
    from nli_spark.scheduling.forgetting import erase
    from nli_spark.scheduling.ledger import FORMAT_VERSION, KIND, Ledger

    ids = {text_id for text_id in map(tidy, _given_ids(settings.forget)) if text_id}
    if not ids:
        raise needs("forget", "--ids, or --ids-file with some")
    open_output(out, KIND, FORMAT_VERSION)
    csv = named_export(out, settings.predict.csv)
    with writing_to(out), taking_turns(out):
        ledger = Ledger(out)
        unknown = erase(ledger, ids, settings.forget.sources)
        exports = renew_exports(ledger, csv)
    if unknown:
        raise InputError(
            f"No row{' from that --source' if settings.forget.sources else ''} has "
            f"{counted(len(unknown), 'id')} of those given: {some_of(map(repr, unknown))}. Give ids as the "
            "`id` column has them, with spaces between them, or give a list with --ids-file."
        )
    for export in exports:
        print(f"The export {export} has none of their rows")
    if not exports:
        print("No export was changed. If you have one, run forget again with --csv FILE")


def _given_ids(settings: ForgetSettings) -> list[str]:
    if not settings.ids_file:
        return list(settings.ids)
    file = Location.parse(settings.ids_file)
    try:
        return [*settings.ids, *file.read_bytes().decode("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--ids-file {file} cannot be read as UTF-8 text: {error}.") from error
