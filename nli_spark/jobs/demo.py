"""The `demo` job."""

from nli_spark.jobs.evaluation import run_evaluate
from nli_spark.jobs.job import SYSTEM, job
from nli_spark.jobs.scoring import run_predict
from nli_spark.jobs.training import run_train
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


@job(SYSTEM, example="--out out/demo", default_out="out/demo")
def run_demo(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Evaluate, train and predict on the bundled, model-written sample."""
    run_evaluate(settings, cache, runner, out / "evaluation")
    print()
    run_train(settings, cache, runner, out / "model")
    print()
    scoring = settings.changed({"model": (out / "model").uri, "essays.path": "sample:new-essays.csv"})
    run_predict(scoring, cache, runner, out / "scored")
