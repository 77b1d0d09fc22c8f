"""Settings of the language-model estimator."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from nli_spark.settings.section import OneOrMore, Section

Smoothing = Literal[
    "witten-bell",
    "witten-bell-backoff",
    "ristad",
    "chen-goodman",
    "kneser-ney",
    "kneser-ney-backoff",
    "modified-kneser-ney",
]
MAX_ORDER = 8


class LmText(Section):
    """What `build_lm` and `score_lm` read."""

    text: str | None = None
    """A sentence a line, documents in any format that `--background` takes, or the output of `annotate`."""
    tokenize: bool = False
    """Split the text by our sentence and token rules. Otherwise it is tokenized already."""
    lowercase: bool = False
    """Put the text in lower case first."""


class LmSettings(LmText):
    order: int = Field(default=3, ge=1, le=MAX_ORDER)
    """The length of the longest n-grams, from 1 to 8."""
    smoothing: Smoothing = "modified-kneser-ney"
    """`ristad`, `chen-goodman` and those named `-backoff` back off, and the others interpolate."""
    prune: tuple[NonNegativeInt, ...] = ()
    """Drop n-grams that occur at most this often. One number for each order from 1, and the
    last serves the higher orders: `0 0 1` drops singletons from order 3 up."""
    vocabulary: int | None = Field(default=None, ge=1)
    """Keep this many of the most frequent words, and count the others as `<unk>`."""
    vocabulary_from: str | None = None
    """A list of words or an ARPA model. Exactly its words are the vocabulary."""

    @field_validator("prune", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        typed = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return typed.replace(",", " ").split()


class ScoreLmSettings(LmText):
    model: OneOrMore = ()
    """One or more ARPA files or binary models of KenLM's, which may be compressed."""
    keep_text: bool = False
    """Write each text beside its scores."""
    whole_megabytes: float | None = Field(default=None, gt=0)
    """A larger ARPA file is cut down to the texts. Unset, it is a worker's share of half this
    machine's memory, or 256 on a cluster."""
