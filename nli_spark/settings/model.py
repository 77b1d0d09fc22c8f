"""Settings of a trained model's answers, and of the jobs that give and erase them."""

from pydantic import Field

from nli_spark.settings.section import Section


class UndeterminedSettings(Section):
    threshold: float = Field(default=0.0, ge=0, le=1)
    """Answer `undetermined` where the best L1's probability is below this."""
    min_words: int | None = Field(default=None, ge=0)
    """Answer `undetermined` for a text with fewer words. Unset, it is what the model found in training."""
    min_familiarity: float = Field(default=0.6, ge=0, le=1)
    """Answer `undetermined` where a text's share of known words is below this part of the usual share."""


class IdentifySettings(Section):
    text: str | None = None
    """The text to answer for. With neither this nor `essays.path`, it is read from standard input."""
    as_json: bool = False
    """Print a JSON object for each text, one on each line."""
    labels: bool = False
    """Print each text's best guess and nothing else, one on each line, in the input's order."""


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
