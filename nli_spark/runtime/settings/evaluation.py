"""Settings of cross-validation, of abstaining, and of the experiments."""

from pydantic import Field

from nli_spark.runtime.settings.section import Section


class EvaluateSettings(Section):
    folds: int = Field(5, ge=2)
    """The number of folds, where the essays have no `fold` or `split` column."""


class UndeterminedSettings(Section):
    threshold: float = Field(0.0, ge=0, le=1)
    """Answer `undetermined` where the best L1's probability is below this."""
