"""Settings of the Spark session."""

import re
from typing import Any

from pydantic import Field, field_validator

from nli_spark.settings.section import Section, with_dots


class SparkSettings(Section):
    master: str | None = None
    """Spark's master URL. Unset, every local core is used."""
    driver_memory: str = "4g"
    """The driver JVM's heap. Under a bare spark-submit, use its `--driver-memory`."""
    min_seconds: float = Field(default=20, ge=0)
    """Unless Spark is asked for, a job that takes less time stays in one process. With 0, none does."""
    ship_environment: bool = True
    """On a cluster, send the executors nli-spark and the driver's Python packages."""
    options: dict[str, str] = Field(default={})
    """Further Spark properties, by name."""

    @field_validator("driver_memory")
    @classmethod
    def _has_unit(cls, size: str) -> str:
        if not re.fullmatch(r"\d+[mgt]b?", size, re.IGNORECASE):
            raise ValueError("Give a whole number and a unit, such as 8g or 1500m")
        return size

    @field_validator("options", mode="before")
    @classmethod
    def _as_properties(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        # TOML makes a boolean of `true`.
        return {key: str(v).lower() if isinstance(v, bool) else v for key, v in with_dots(options).items()}
