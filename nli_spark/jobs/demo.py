"""The `demo` job."""

from nli_spark.jobs import evaluate, predict, train
from nli_spark.jobs.job import SYSTEM, Job
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.storage import Location


def run(runtime: Runtime, out: Location) -> None:
    evaluate.JOB.run(runtime, out / "evaluation")
    print()
    train.JOB.run(runtime, out / "model")
    print()
    scoring = runtime.with_settings({"model": (out / "model").uri, "essays.path": "sample:new-essays.csv"})
    predict.JOB.run(scoring, out / "scored")


JOB = Job(
    summary="Evaluate, train and predict on the bundled, model-written sample.",
    example="--out out/demo",
    flags=(SYSTEM,),
    run=run,
    default_out="out/demo",
)
