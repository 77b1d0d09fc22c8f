"""The `evaluate` job."""

from typing import TYPE_CHECKING

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import TRAINING, Flag, Job
from nli_spark.settings import Settings
from nli_spark.settings.evaluation import EvaluateSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from nli_spark.evaluation.trial import Trial


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.evaluation.stored import EVALUATION_FORMAT, EVALUATION_KIND, METRICS_FILE, PREDICTIONS_FILE
    from nli_spark.evaluation.summary import prediction_table, summarise
    from nli_spark.report.evaluation import REPORT_FILE, evaluation_text, save_report
    from nli_spark.storage.exports import write_csv

    _refuse_conflicts(settings.evaluate)
    with publish(out, EVALUATION_KIND, EVALUATION_FORMAT) as draft:
        trial = _trial(settings, cache, runner)
        summary, table = summarise(trial), prediction_table(trial)
        (draft.folder / METRICS_FILE).write_json(summary)
        write_csv([table], draft.folder / PREDICTIONS_FILE)
        save_report(summary, table, draft.folder)
    print(evaluation_text(summary))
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


def _trial(settings: Settings, cache: StageCache, runner: Runner) -> "Trial":
    from nli_spark.evaluation.other_essays import model_tested, trained_and_tested
    from nli_spark.evaluation.trial import cross_validated

    if settings.evaluate.model:
        return model_tested(settings, cache, runner)
    return (
        trained_and_tested(settings, cache, runner)
        if settings.evaluate.test
        else cross_validated(settings, cache, runner)
    )


JOB = Job(
    summary="Cross-validate a system or test it on other essays, and write a report.",
    example="--essays essays.csv --out evaluation",
    flags=(
        *TRAINING,
        Flag("--model", "evaluate.model", "DIR"),
        Flag("--test", "evaluate.test", "PATH"),
        Flag("--learning-curve", "evaluate.learning_curve", None),
    ),
    run=run,
)
