"""Settings of the jobs that use a system: answering, erasing, evaluating and explaining."""

from typing import Literal

from pydantic import Field

from nli_spark.settings.section import Section

Scheme = Literal["auto", "given-folds", "new-folds", "test", "dev"]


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


class PredictSettings(Section):
    csv: str | None = None
    """A file to export every prediction so far to."""
    max_rejected: float = Field(default=0.1, ge=0, le=1)
    """Exit with status 3 where a run rejects more than this share of its new and changed texts."""
    accept_rejects: bool = False
    """Accept the rejects that are in the input now, so that they no longer give status 3."""


class ForgetSettings(Section):
    ids: tuple[str, ...] = ()
    """The ids of the texts to erase, as the `id` column of the predictions or of the export has them."""
    ids_file: str | None = None
    """A file of such ids, one on each line."""
    sources: tuple[str, ...] = ()
    """Erase only these files' texts, named as in the `source` column. Give it where files share an id."""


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
