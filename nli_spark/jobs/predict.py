"""The `predict` job."""

from nli_spark.errors import SettingsError, TooManyRejectsError
from nli_spark.jobs.job import ESSAYS, MODEL, READING, THRESHOLD, Flag, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import taking_turns, writing_to
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.jobs.train import named_model
    from nli_spark.scheduling.export import export_csv, require_own
    from nli_spark.scheduling.ledger import Ledger
    from nli_spark.scheduling.runs import score_what_is_new

    csv = Location.parse(settings.predict.csv) if settings.predict.csv else None
    for path in settings.essays.paths:
        _require_outside(Location.parse(path), {"--out": out, "--work": cache.folder, "--csv": csv})
    if csv:
        require_own(out, csv)
    model = named_model(settings, cache, runner)
    # Taking turns only saves work. The ledger makes overlap safe.
    with writing_to(out), taking_turns(out):
        ledger = Ledger(out)
        summary = score_what_is_new(settings, runner, model, ledger)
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


def _require_outside(essays: Location, target_of_flag: dict[str, Location | None]) -> None:
    for flag, target in target_of_flag.items():
        if target and f"{target}/".startswith(str(essays / "")):
            raise SettingsError(
                f"{flag} {target} lies in --essays {essays}, so the next run would read it as essays. "
                f"Give another {flag}."
            )


JOB = Job(
    summary="Score the essays that are new or changed since the last run, and add them to the results.",
    example="--model model --essays inbox --out scored --csv scored.csv",
    flags=(
        MODEL,
        ESSAYS,
        *READING,
        THRESHOLD,
        Flag("--csv", "predict.csv", "FILE"),
        Flag("--max-rejected", "predict.max_rejected", "SHARE"),
        Flag("--accept-rejects", "predict.accept_rejects", None),
    ),
    run=run,
)
