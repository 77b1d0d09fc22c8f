"""The `demo` job."""

from nli_spark.jobs import evaluate, predict, train
from nli_spark.jobs.job import SYSTEM, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    evaluate.JOB.run(settings, cache, runner, out / "evaluation")
    print()
    train.JOB.run(settings, cache, runner, out / "model")
    print()
    scoring = settings.changed({"model": (out / "model").uri, "essays.path": "sample:new-essays.csv"})
    predict.JOB.run(scoring, cache, runner, out / "scored")


JOB = Job(
    summary="Evaluate, train and predict on the bundled, model-written sample.",
    example="--out out/demo",
    flags=(SYSTEM,),
    run=run,
    default_out="out/demo",
)
