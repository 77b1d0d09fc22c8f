"""Settings of Kríž's cross-entropy system."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from nli_spark.settings.lm import Smoothing
from nli_spark.settings.section import Section

Kernel = Literal["linear", "poly", "rbf"]
Multiclass = Literal["one-vs-one", "one-vs-all"]
_FAMILY = re.compile(r"(characters|tokens|suffixes[2-6]|tags):[1-8]")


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
