"""The `train` job."""

from typing import TYPE_CHECKING

from nli_spark.jobs.job import TRAINING, Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from nli_spark.model.model import Model


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.model.card import adaptation_text

    model = _trained(settings, cache, runner, out)
    essays, labels = sum(model.details["essays"].values()), model.labels
    print(f"Trained {model.system} on {essays:,} essays of {len(labels)} L1s: {', '.join(labels)}")
    print(f"Model {model.fingerprint} is in {out}")
    for remark in filter(None, (adaptation_text(model.details), model.notice)):
        print(remark)


def named_model(settings: Settings, cache: StageCache, runner: Runner) -> "Model":
    """The model of `--model`. In a run with no flags that is the sample's, which is trained if missing."""
    from nli_spark.model.model import load_model

    folder, default = Location.parse(str(settings.model)), read_config("default")
    is_sample = (settings.model, settings.essays.path) == (default["model"], default["essays"]["path"])
    if (folder / MANIFEST_NAME).exists() or not is_sample:
        return load_model(settings, cache, runner, folder)
    log.info("There is no model in %s yet, so one is trained on the sample.", folder)
    work = cache.folder if settings.out else folder.parent / "nli-spark-work"
    return _trained(settings, StageCache(work), runner, folder)


def _trained(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> "Model":
    from nli_spark.explain.counts import write_counts
    from nli_spark.model.model import load_model
    from nli_spark.model.training import train_model

    train_model(settings, cache, runner, out, write_counts)
    return load_model(settings, cache, runner, out)


JOB = Job(
    summary="Train a classifier on labelled essays, and save it as one movable folder.",
    example="--essays essays.csv --out model",
    flags=(*TRAINING, Flag("--like", "like", "MODEL"), Flag("--adapt-to", "adapt_to", "TEXTS")),
    run=run,
)
