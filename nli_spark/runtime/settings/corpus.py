"""Settings of the readers."""

from nli_spark.runtime.settings.section import Section


class EssaySettings(Section):
    path: str | None = None
    """The essays: a table, a folder of texts, or a published corpus as it unpacks."""


class BackgroundSettings(Section):
    path: str | None = None
    """General text in the essays' language, such as Wikipedia."""
