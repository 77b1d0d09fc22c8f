"""The model that a job's settings name."""

from nli_spark.model.model import Model, load_model
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME
from nli_spark.storage.stages import StageCache


def named_model(settings: Settings, cache: StageCache, runner: Runner) -> Model:
    """In a run with no flags that is the sample's model, which is trained if it is missing."""
    folder = Location.parse(str(settings.model))
    if not (folder / MANIFEST_NAME).exists():
        default = read_config("default")
        if (settings.model, settings.essays.path) == (default["model"], default["essays"]["path"]):
            from nli_spark.model.training import train_model

            log.info("There is no model in %s yet, so one is trained on the sample.", folder)
            work = cache.folder if settings.out else folder.parent / "nli-spark-work"
            train_model(settings, StageCache(work), runner, folder)
    return load_model(settings, cache, runner, folder)
