"""Settings of the language-model estimator."""

from nli_spark.runtime.settings.section import Section


class LmSettings(Section):
    text: str | None = None
    """For `build_lm`: text with one tokenized sentence a line."""
