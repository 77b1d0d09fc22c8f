"""Settings of the Spark session."""

from nli_spark.runtime.settings.section import Section


class SparkSettings(Section):
    master: str | None = None
    """Spark's master URL. Unset, every local core is used."""
    driver_memory: str = "4g"
    """The driver JVM's heap. Under a bare spark-submit, use its `--driver-memory`."""
    options: dict[str, str] = {}  # noqa: RUF012
    """Further Spark properties, by name."""
