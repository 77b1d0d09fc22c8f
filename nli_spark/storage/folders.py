"""Where a job keeps its output, its finished stages and its log."""

from nli_spark.settings import Settings
from nli_spark.storage.location import Location


def job_folders(settings: Settings) -> tuple[Location, Location]:
    """The output and the work folder. By default they are neighbours, and so in the same store."""
    out = Location.parse(str(settings.out))
    return out, Location.parse(settings.work) if settings.work else out.parent / "nli-spark-work"
