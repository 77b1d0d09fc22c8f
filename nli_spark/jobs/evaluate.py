"""The `evaluate` job."""

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import TRAINING, Flag, Job
from nli_spark.settings import Settings
from nli_spark.settings.evaluation import EvaluateSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.evaluation import summary
    from nli_spark.evaluation.other_essays import model_tested, trained_and_tested
    from nli_spark.evaluation.trial import cross_validated
    from nli_spark.report.evaluation import REPORT_FILE, evaluation_text, save_report
    from nli_spark.storage.exports import write_csv

    _refuse_conflicts(settings.evaluate)
    with publish(out, "evaluation", summary.EVALUATION_FORMAT) as draft:
        if settings.evaluate.model:
            trial = model_tested(settings, cache, runner)
        elif settings.evaluate.test:
            trial = trained_and_tested(settings, cache, runner)
        else:
            trial = cross_validated(settings, cache, runner)
        metrics, predictions = summary.summarise(trial), summary.prediction_table(trial)
        (draft.folder / summary.METRICS_FILE).write_json(metrics)
        write_csv([predictions], draft.folder / summary.PREDICTIONS_FILE)
        save_report(metrics, predictions, draft.folder)
    print(evaluation_text(metrics))
    print(f"The report is {out / REPORT_FILE}")


def _refuse_conflicts(settings: EvaluateSettings) -> None:
    if settings.model and settings.test:
        raise SettingsError(
            "Both --model and --test are given. Give --model M --essays B, or --essays A --test B."
        )
    if settings.learning_curve and (settings.model or settings.test):
        raise SettingsError(
            "--learning-curve needs folds or a `split` column, and cannot go with --model or --test."
        )
    if settings.adapt and settings.model:
        raise SettingsError(
            "--adapt needs the training essays. Give --essays A --test B in place of --model."
        )


JOB = Job(
    summary="Cross-validate a system or test it on other essays, and write a report.",
    example="--essays essays.csv --out evaluation",
    flags=(
        *TRAINING,
        Flag("--model", "evaluate.model", "DIR"),
        Flag("--test", "evaluate.test", "PATH"),
        Flag("--adapt", "evaluate.adapt", None),
        Flag("--learning-curve", "evaluate.learning_curve", None),
    ),
    run=run,
)
