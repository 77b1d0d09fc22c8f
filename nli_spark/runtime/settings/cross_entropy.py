"""Settings of Kríž's cross-entropy system."""

from nli_spark.runtime.settings.section import Section


class CrossEntropySettings(Section):
    background_models: str | None = None
    """The output of `build_background`, in place of `background.path`."""
