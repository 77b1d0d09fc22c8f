"""Settings of cross-validation, of explanations, and of the experiments."""

from typing import Literal

from pydantic import Field

from nli_spark.settings.section import Section

Scheme = Literal["auto", "given-folds", "new-folds", "test", "dev"]


class EvaluateSettings(Section):
    scheme: Scheme = "auto"
    """What is held out. `auto` takes the `fold` column, else the `split` column, else new folds."""
    folds: int = Field(default=5, ge=2)
    """The number of new folds."""
    model: str | None = None
    """Test this trained model on the essays, in place of cross-validation."""
    test: str | None = None
    """Train on the essays and test on these others, in place of cross-validation."""
    baseline: bool = True
    """Run TF-IDF on the same folds, and report it beside the system."""
    learning_curve: bool = False
    """Also train on a tenth, a quarter, a half and three quarters of the writers, and plot macro-F1."""
    adapt: bool = False
    """Adapt to each test set, blind to its labels, and report the unadapted figure beside the result."""
    compared: tuple[str, ...] = ()
    """For `compare`: two or more of `evaluate`'s outputs."""
    compare_baseline: bool = False
    """For `compare`: add the TF-IDF baseline that the first evaluation holds."""


class ExplainSettings(Section):
    ids: tuple[str, ...] = ()
    """Explain only the essays with these ids."""
    l1: str | None = None
    """The L1 to contrast with another. Unset, an essay's page takes its most probable one."""
    against: str | None = None
    """The L1 to contrast it with. Unset, the lists take each in turn, and an essay's page the likeliest."""
    examples: int = Field(default=2, ge=0, le=10)
    """Example lines for each entry of the lists, from the essays that `explain` is given."""
    max_words: int = Field(default=500_000, ge=1)
    """`train` counts the lists' patterns in at most this many words of the essays, and of the background."""


class ExperimentSettings(Section):
    table: str | None = None
    """A table's name, or `kriz` or `cimino` for all of a paper's tables."""
