"""Settings of a trained model's answers."""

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
