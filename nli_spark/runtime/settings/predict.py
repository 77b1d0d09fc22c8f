"""Settings of scheduled scoring."""

from nli_spark.runtime.settings.section import Section


class PredictSettings(Section):
    csv: str | None = None
    """A file to export every prediction so far to."""
