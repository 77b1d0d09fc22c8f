"""The `train` job."""

from nli_spark.jobs.job import TRAINING, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.model.model import load_model
    from nli_spark.model.training import train_model

    train_model(settings, cache, runner, out)
    model = load_model(settings, cache, runner, out)
    essays = sum(model.details["essays"].values())
    print(
        f"Trained {model.system} on {essays:,} essays of {len(model.labels)} L1s: {', '.join(model.labels)}"
    )
    print(f"Model {model.fingerprint} is in {out}")
    if model.notice:
        print(model.notice)


JOB = Job(
    summary="Train a classifier on labelled essays, and save it as one movable folder.",
    example="--essays essays.csv --out model",
    flags=TRAINING,
    run=run,
)
