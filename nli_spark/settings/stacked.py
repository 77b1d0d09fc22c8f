"""Settings of Cimino and Dell'Orletta's stacked system, and of the TF-IDF baseline."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from nli_spark.settings.section import Section

StackedFeature = Literal[
    "characters",
    "words",
    "lemmas",
    "function-words",
    "coarse-tags",
    "tag-lemmas",
    "linear-dependencies",
    "hierarchical-dependencies",
    "head-dependents",
    "lengths",
    "type-token-ratios",
    "prompt",
]
Architecture = Literal["stacked", "not-stacked", "average", "vote"]

# The prompt is a feature only on request, as new essays often lack it.
_DEFAULT_FEATURES = tuple(
    name for name in get_args(StackedFeature) if name not in ("function-words", "head-dependents", "prompt")
)


class StackedSettings(Section):
    architecture: Architecture = "stacked"
    """Both classifiers, the document classifier alone, or the sentence classifier by average or by vote."""
    features: tuple[StackedFeature, ...] = Field(default=_DEFAULT_FEATURES, min_length=1)
    """The kinds of feature. The default is the paper's Stacked 2 without the prompt."""
    character_order: int = Field(default=8, ge=1, le=12)
    """The longest character n-gram."""
    token_order: int = Field(default=4, ge=1, le=8)
    """The longest n-gram of words, lemmas, tags and dependencies. That of function words is at most 3."""
    sentence_cost: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """The cost C of the sentence classifier."""
    sentence_passes: int = Field(default=8, ge=1, le=10_000)
    """The most passes of the sentence classifier's solver. LIBLINEAR's own limit is 1000."""
    document_cost: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """The cost C of the document classifier."""


class TfidfSettings(Section):
    word_order: int = Field(default=2, ge=0, le=8)
    """The longest word n-gram, or 0 for none."""
    character_order: int = Field(default=5, ge=0, le=12)
    """The longest character n-gram, or 0 for none."""
    min_df: int = Field(default=2, ge=1)
    """An n-gram is a feature if it is in this many training essays, by at least two writers."""
    cost: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """The SVM's C."""

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not (self.word_order or self.character_order):
            raise ValueError("With both orders at 0 there are no features. Raise one of them")
        return self
