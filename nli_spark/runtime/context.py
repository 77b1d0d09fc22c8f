"""What every step of a job is handed: the settings, the session and the stage cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import SparkSession

from nli_spark.runtime.settings import Settings
from nli_spark.runtime.stages import Stage, cached_stage
from nli_spark.runtime.storage import Location


@dataclass(frozen=True)
class Runtime:
    spark: SparkSession
    settings: Settings
    work: Location

    def stage(self, title: str, key: Any, build: Callable[[Location], Any]) -> Stage:
        """See `cached_stage`. The key must cover every input and setting that the result depends on."""
        return cached_stage(self.work, title, key, build)

    def with_settings(self, changes: dict[str, Any]) -> "Runtime":
        """The same session and cache, with some settings changed by their dotted keys."""
        return replace(self, settings=self.settings.changed(changes))
