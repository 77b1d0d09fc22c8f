"""Settings of the ensemble and of its explanations."""

from nli_spark.runtime.settings.section import Section


class EnsembleSettings(Section):
    pass


class ExplainSettings(Section):
    pass
