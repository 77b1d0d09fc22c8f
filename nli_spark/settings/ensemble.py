"""Settings of the ensemble."""

from pydantic import Field

from nli_spark.settings.section import Section


class EnsembleSettings(Section):
    language_models: bool = True
    """Use the token, suffix and tag models of `cross_entropy.families`. Without them no tokenizer runs."""
    kernel_essays: int = Field(default=6000, ge=1)
    """Up to this many training essays the kernel is inverted. Above it, an iterative solver takes over."""
