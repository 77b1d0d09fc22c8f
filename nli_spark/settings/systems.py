"""Settings of the four systems."""

import re
from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from nli_spark.settings.section import Section

Smoothing = Literal[
    "witten-bell",
    "witten-bell-backoff",
    "ristad",
    "chen-goodman",
    "kneser-ney",
    "kneser-ney-backoff",
    "modified-kneser-ney",
]
Kernel = Literal["linear", "poly", "rbf"]
Multiclass = Literal["one-vs-one", "one-vs-all"]
_FAMILY = re.compile(r"(characters|tokens|suffixes[2-6]|tags):[1-8]")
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


class CrossEntropySettings(Section):
    families: tuple[str, ...] = Field(
        default=("characters:6", "tokens:3", "suffixes4:3", "tags:3"), min_length=1
    )
    """Each is `KIND:ORDER`: characters, tokens, suffixes2 to suffixes6 or tags, and an order from 1 to 8."""
    lowercase: bool = True
    """Lower-case the characters, tokens and suffixes."""
    smoothing: Smoothing = "kneser-ney"
    """The smoothing of the L1 and background models."""
    statistics: bool = True
    """Use the nine statistics of a text's length and lexical variety."""
    prompt_and_proficiency: bool = False
    """Use the essays' prompt and proficiency, as the paper does. A missing or unseen value has no effect."""
    kernel: Kernel = "linear"
    """The SVM's kernel."""
    multiclass: Multiclass = "one-vs-one"
    """How the two-class SVMs are combined."""
    l1_models: str | None = None
    """The output of `build_l1_models`."""
    background_models: str | None = None
    """The output of `build_background`, in place of `background.path`, or your own ARPA or binary models."""
    background_prune: int | None = Field(default=None, ge=0)
    """Drop the background's bigrams and longer that occur at most this often. Unset, it grows with size."""
    background_by_reference: bool = False
    """Keep in a trained model only the path and fingerprint of `background_models`, and no copy."""

    @field_validator("families", mode="before")
    @classmethod
    def _split_at_commas(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("families")
    @classmethod
    def _known_families(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not _FAMILY.fullmatch(name):
                raise ValueError(
                    f"Write {name!r} as KIND:ORDER, such as tokens:3. The kinds are characters, tokens, "
                    "suffixes2 to suffixes6 and tags, and the orders are 1 to 8"
                )
            if names.count(name) > 1:
                raise ValueError(f"Name {name} only once")
        return names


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


class EnsembleSettings(Section):
    language_models: bool = True
    """Add frames and substitutions, or for short texts naive Bayes. None of them is an ARPA model."""
    kernel_essays: int = Field(default=6000, ge=1)
    """Up to this many training essays the kernel is inverted. Above it, an iterative solver takes over."""
    large_words: int = Field(default=2_000_000, ge=0)
    """Above this many words, the ensemble and `tfidf` fit by least squares where the text is, in shards."""
