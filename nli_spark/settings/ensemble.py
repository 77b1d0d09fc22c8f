"""Settings of the ensemble."""

from pydantic import Field

from nli_spark.settings.section import Section


class EnsembleSettings(Section):
    language_models: bool = True
    """Add frames and substitutions, or for short texts naive Bayes. Without them, two kernels remain."""
    kernel_essays: int = Field(default=6000, ge=1)
    """Up to this many training essays the kernel is inverted. Above it, an iterative solver takes over."""
    large_words: int = Field(default=2_000_000, ge=0)
    """Above this many words, the ensemble and `tfidf` fit by least squares where the text is, in shards."""
