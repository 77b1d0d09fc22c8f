"""Settings of Cimino and Dell'Orletta's stacked system, and of the TF-IDF baseline."""

from nli_spark.runtime.settings.section import Section


class StackedSettings(Section):
    pass


class TfidfSettings(Section):
    pass
