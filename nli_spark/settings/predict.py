"""Settings of scheduled scoring."""

from pydantic import Field

from nli_spark.settings.section import Section


class PredictSettings(Section):
    csv: str | None = None
    """A file to export every prediction so far to."""
    max_rejected: float = Field(default=0.1, ge=0, le=1)
    """Exit with status 3 where a run rejects more than this share of its new and changed texts."""
    accept_rejects: bool = False
    """Accept the rejects that are in the input now, so that they no longer give status 3."""


class ForgetSettings(Section):
    ids: tuple[str, ...] = ()
    """The ids of the texts to erase, as the `id` column of the predictions or of the export has them."""
    ids_file: str | None = None
    """A file of such ids, one on each line."""
    sources: tuple[str, ...] = ()
    """Erase only these files' texts, named as in the `source` column. Give it where files share an id."""
