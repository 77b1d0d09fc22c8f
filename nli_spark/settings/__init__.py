"""The one typed schema that every setting is checked against, and the ways in which settings are given."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import Field, NonNegativeInt, ValidationError, field_validator

from nli_spark.errors import SettingsError
from nli_spark.settings.corpus import AnnotateSettings, BackgroundSettings, EssaySettings
from nli_spark.settings.section import OneOrMore, Section, with_dots
from nli_spark.settings.systems import (
    CrossEntropySettings,
    EnsembleSettings,
    Smoothing,
    StackedSettings,
    TfidfSettings,
)

Scheme = Literal["auto", "given-folds", "new-folds", "test", "dev"]
SystemName = Literal["cross-entropy", "stacked", "tfidf", "ensemble"]
MAX_ORDER = 8  # of a language model
_PACKAGE = Path(__file__).resolve().parents[1]
# The project's conf/ lies inside the package in a wheel, and beside it in a checkout.
SHIPPED_FOLDER = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# They say where a job runs and writes, or belong to jobs that make no model and no report.
_OFF_THE_RECORD = {"out", "work", "work_days", "model", "spark"}
_OFF_THE_RECORD |= {"score_lm", "identify", "predict", "forget", "explain"}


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


class SparkSettings(Section):
    master: str | None = None
    """Spark's master URL. Unset, every local core is used."""
    driver_memory: str = "4g"
    """The driver JVM's heap. Under a bare spark-submit, use its `--driver-memory`."""
    min_seconds: float = Field(default=20, ge=0)
    """Unless Spark is asked for, a job that takes less time stays in one process. With 0, none does."""
    ship_environment: bool = True
    """On a cluster, send the executors nli-spark and the driver's Python packages."""
    options: dict[str, str] = Field(default={})
    """Further Spark properties, by name."""

    @field_validator("driver_memory")
    @classmethod
    def _has_unit(cls, size: str) -> str:
        if not re.fullmatch(r"\d+[mgt]b?", size, re.IGNORECASE):
            raise ValueError("Give a whole number and a unit, such as 8g or 1500m")
        return size

    @field_validator("options", mode="before")
    @classmethod
    def _as_properties(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        # TOML makes a boolean of `true`.
        return {key: str(v).lower() if isinstance(v, bool) else v for key, v in with_dots(options).items()}


class Settings(Section):
    system: SystemName = "ensemble"
    """The classifier."""
    new_prompts: bool = False
    """The model will meet prompts that it has not seen: tune, calibrate and evaluate it for that."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the folds, the samples and the classifiers."""
    out: str | None = None
    """Where the job writes."""
    work: str | None = None
    """Where finished stages are kept. Unset, it is `nli-spark-work` beside `out`."""
    work_days: float = Field(default=30, ge=0)
    """A job that ends removes the logs, and the stages that no job has used, of more than this many days."""
    model: str | None = None
    """A model folder that `train` wrote."""
    like: str | None = None
    """Train with the settings of this model. Flags, `--config` and `--set` still change them."""
    adapt_to: str | None = None
    """Unlabelled texts that `train` adapts the model to. Each one's answer then depends on the others."""
    essays: EssaySettings = EssaySettings()
    background: BackgroundSettings = BackgroundSettings()
    annotate: AnnotateSettings = AnnotateSettings()
    lm: LmSettings = LmSettings()
    score_lm: ScoreLmSettings = ScoreLmSettings()
    cross_entropy: CrossEntropySettings = CrossEntropySettings()
    stacked: StackedSettings = StackedSettings()
    tfidf: TfidfSettings = TfidfSettings()
    ensemble: EnsembleSettings = EnsembleSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    experiment: ExperimentSettings = ExperimentSettings()
    undetermined: UndeterminedSettings = UndeterminedSettings()
    identify: IdentifySettings = IdentifySettings()
    predict: PredictSettings = PredictSettings()
    forget: ForgetSettings = ForgetSettings()
    explain: ExplainSettings = ExplainSettings()
    spark: SparkSettings = SparkSettings()

    def for_the_record(self) -> dict[str, Any]:
        """What a report or a model says of its settings. Spark's options may hold keys, and stay out."""
        return self.model_dump(mode="json", exclude=_OFF_THE_RECORD)

    def changed(self, changes: Mapping[str, Any], origin: str = "the settings") -> "Settings":
        """A copy with some values replaced. Keys are dotted, and a table is merged into its section."""
        values = self.model_dump(exclude_unset=True)
        for key, value in changes.items():
            # The names of Spark's properties hold dots of their own.
            for name in reversed(key.split(".", 2 if key.startswith("spark.options.") else -1)):
                value = {name: value}
            values = _merged(values, value)
        try:
            return Settings.model_validate(values)
        except ValidationError as error:
            raise SettingsError(f"In {origin}: {_describe(error.errors()[0])}") from None


def setting_keys(section: type[Section] = Settings, prefix: str = "") -> dict[str, Any]:
    """Every setting's dotted key, with its field."""
    keys: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            keys |= setting_keys(type(field.default), f"{prefix}{name}.")
        else:
            keys[prefix + name] = field
    return keys


def read_config(name: str) -> dict[str, Any]:
    """Read a TOML file, given by its path or, for one in `conf/`, by its name."""
    shipped = SHIPPED_FOLDER / f"{name.removeprefix('conf/').removesuffix('.toml')}.toml"
    given = Path(os.path.expanduser(name))  # noqa: PTH111
    path = next((path for path in (given, shipped) if path.is_file()), None)
    if path is None:
        names = ", ".join(sorted(path.stem for path in SHIPPED_FOLDER.glob("*.toml")))
        raise SettingsError(f"There is no settings file {name}. Give a TOML file's path, or one of: {names}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} cannot be read as TOML in UTF-8: {error}.") from error


def with_config(settings: Settings, name: str) -> Settings:
    return settings.changed(read_config(name), origin=name)


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `key=value`. The schema converts plain text. A list may be TOML, or values between commas."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise SettingsError(f"--set {assignment}: write it as key=value, such as --set evaluate.folds=10.")
    if text.startswith(("[", "{", '"', "'")):
        with suppress(tomllib.TOMLDecodeError):
            return key, tomllib.loads(f"value = {text}")["value"]
    field = setting_keys().get(key)
    if field and any(get_origin(kind) is tuple for kind in (field.annotation, *get_args(field.annotation))):
        # A shell takes the quotes out of ["a", "b"].
        return key, [item.strip() for item in text.strip("[]").split(",") if item.strip()]
    return key, text


def _merged(old: Any, new: Any) -> Any:
    """Two tables are merged, at every depth. Any other value replaces the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return new


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key} is {problem['input']!r}. {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    known = setting_keys()
    close = [name for name in known if name.endswith(f".{problem['loc'][-1]}")]
    close = close or difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {' or '.join(close)}?" if close else "docs/settings.md lists them."
    return f"there is no setting {key}. {hint}"
