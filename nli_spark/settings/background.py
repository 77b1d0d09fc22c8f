"""Settings of the background text."""

from typing import Literal

from pydantic import Field, PositiveInt

from nli_spark.settings.section import Section


class BackgroundSettings(Section):
    path: str | None = None
    """General text in the essays' language, such as Wikipedia."""
    sample: float = Field(default=1.0, gt=0, le=1)
    """The share of the background's articles to use, such as 0.1. The seed chooses them."""
    tagged_tokens: PositiveInt | Literal["all"] = 1_000_000
    """About how many of the background's tokens to tag for the tag model, or `all`. The seed chooses them."""
