"""The `forget` job."""

from nli_spark.errors import InputError, SettingsError
from nli_spark.jobs.job import Flag, Job
from nli_spark.settings import Settings
from nli_spark.settings.model import ForgetSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output, taking_turns, writing_to
from nli_spark.storage.stages import StageCache

_EXAMPLE = "--out scored --ids 00012 00047"


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.labels import some_of, tidy
    from nli_spark.scheduling.export import require_own
    from nli_spark.scheduling.forgetting import erase, renew_exports
    from nli_spark.scheduling.ledger import FORMAT_VERSION, KIND, Ledger
    from nli_spark.scheduling.summary import counted
    from nli_spark.scheduling.tables import PREDICTIONS, REJECTED

    ids = {text_id for text_id in map(tidy, _given_ids(settings.forget)) if text_id}
    if not ids:
        raise SettingsError(
            f"forget needs --ids, or --ids-file with some. For example: nli-spark forget {_EXAMPLE}"
        )
    open_output(out, KIND, FORMAT_VERSION)
    csv = Location.parse(settings.predict.csv) if settings.predict.csv else None
    if csv:
        require_own(out, csv)
    with writing_to(out), taking_turns(out):
        ledger = Ledger(out)
        erased = erase(ledger, ids, settings.forget.sources)
        predictions, rejects = erased.rows[PREDICTIONS], erased.rows[REJECTED]
        print(
            f"Erased {counted(len(erased.ids), 'text')} from {out}: "
            f"{counted(predictions, 'prediction')} and {counted(rejects, 'reject')}"
        )
        if erased.sources:
            print(f"They came from {some_of(sorted(erased.sources))}. predict leaves them out from now on")
        exports = renew_exports(ledger, csv)
    if erased.unknown_ids:
        raise InputError(
            f"No row{' from that --source' if settings.forget.sources else ''} has "
            f"{counted(len(erased.unknown_ids), 'id')} of those given: "
            f"{some_of([repr(text_id) for text_id in erased.unknown_ids])}. Give ids as the `id` column has "
            "them, with spaces between them, or give a list with --ids-file."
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


JOB = Job(
    summary="Erase some texts' results from an output of predict, and from its exports.",
    example=_EXAMPLE,
    flags=(
        Flag("--ids", "forget.ids", "ID", many=True),
        Flag("--ids-file", "forget.ids_file", "FILE"),
        Flag("--source", "forget.sources", "FILE", many=True),
        Flag("--csv", "predict.csv", "FILE"),
    ),
    run=run,
)
