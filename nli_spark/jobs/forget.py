"""The `forget` job."""

from collections.abc import Set

from nli_spark.errors import InputError, SettingsError
from nli_spark.jobs.job import Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.predict import ForgetSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output, taking_turns, writing_to
from nli_spark.storage.stages import StageCache

_EXAMPLE = "--out scored --ids 00012 00047"


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.scheduling.export import require_own
    from nli_spark.scheduling.forgetting import erase_rows, renew_exports
    from nli_spark.scheduling.ledger import FORMAT_VERSION, KIND, Ledger
    from nli_spark.scheduling.schema import PREDICTIONS, REJECTED
    from nli_spark.scheduling.summary import counted, some_of

    ids = _given_ids(settings.forget)
    open_output(out, KIND, FORMAT_VERSION)
    csv = Location.parse(settings.predict.csv) if settings.predict.csv else None
    if csv:
        require_own(out, csv)
    with writing_to(out), taking_turns(out):
        ledger = Ledger(out)
        erased = erase_rows(ledger, ids)
        predictions, rejects = erased.rows[PREDICTIONS], erased.rows[REJECTED]
        print(
            f"Erased {counted(len(erased.ids), 'text')} from {out}: "
            f"{counted(predictions, 'prediction')} and {counted(rejects, 'reject')}"
        )
        if unknown := sorted(ids - erased.ids):
            log.warning(
                "Warning: no row has %s: %s. Give ids as the `id` column has them, with spaces between "
                "them, or give a list with --ids-file.",
                "this id" if len(unknown) == 1 else f"these {len(unknown):,} ids",
                some_of([repr(text_id) for text_id in unknown]),
            )
        for file in erased.unfinished:
            log.warning(
                "Warning: another run began to upload %s, and has not finished. "
                "Unless it was killed, run forget again when it has ended.",
                file,
            )
        exports = renew_exports(ledger, csv)
    for export in exports:
        print(f"The export {export} has none of their rows")
    if not exports:
        print("No export was changed. If you have one, run forget again with --csv FILE")
    if erased.sources:
        sources = some_of(sorted(erased.sources))
        print(f"Remove them from the input too, or predict scores them again. They came from {sources}")


def _given_ids(settings: ForgetSettings) -> Set[str]:
    from nli_spark.corpus.essays.labels import tidy

    given = list(settings.ids)
    if settings.ids_file:
        file = Location.parse(settings.ids_file)
        try:
            given += file.read_bytes().decode("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(f"--ids-file {file} cannot be read as UTF-8 text: {error}.") from error
    ids = {text_id for text_id in map(tidy, given) if text_id}
    if not ids:
        raise SettingsError(
            f"forget needs --ids, or --ids-file with some. For example: nli-spark forget {_EXAMPLE}"
        )
    return ids


JOB = Job(
    summary="Erase some texts' results from an output of predict, and from its exports.",
    example=_EXAMPLE,
    flags=(
        Flag("--ids", "forget.ids", "ID", many=True),
        Flag("--ids-file", "forget.ids_file", "FILE"),
        Flag("--csv", "predict.csv", "FILE"),
    ),
    run=run,
)
