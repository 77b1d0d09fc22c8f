"""The one typed schema that every setting is checked against."""

import copy
import difflib
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError

from nli_spark.errors import SettingsError
from nli_spark.settings.corpus import AnnotateSettings, BackgroundSettings, EssaySettings
from nli_spark.settings.jobs import (
    EvaluateSettings,
    ExperimentSettings,
    ExplainSettings,
    ForgetSettings,
    IdentifySettings,
    PredictSettings,
    UndeterminedSettings,
)
from nli_spark.settings.lm import LmSettings, ScoreLmSettings
from nli_spark.settings.section import Section
from nli_spark.settings.spark import SparkSettings
from nli_spark.settings.systems import CrossEntropySettings, EnsembleSettings, StackedSettings, TfidfSettings

SystemName = Literal["cross-entropy", "stacked", "tfidf", "ensemble"]
_SPARK_OPTIONS = "spark.options."
# They say where a job runs and writes, or belong to jobs that make no model and no report.
_OFF_THE_RECORD = {"out", "work", "work_days", "model", "spark"}
_OFF_THE_RECORD |= {"score_lm", "identify", "predict", "forget", "explain"}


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
            path = key.split(".", 2 if key.startswith(_SPARK_OPTIONS) else -1)
            _assign(values, path, copy.deepcopy(value))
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


def _assign(values: dict[str, Any], path: list[str], value: Any) -> None:
    *sections, name = path
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    if isinstance(value, dict) and isinstance(values.get(name), dict):
        for inner_name, inner_value in value.items():
            _assign(values[name], [inner_name], inner_value)
    else:
        values[name] = value


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key} is {problem['input']!r}. {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    known = setting_keys()
    close = [name for name in known if name.endswith(f".{problem['loc'][-1]}")]
    close = close or difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {' or '.join(close)}?" if close else "docs/settings.md lists them."
    return f"there is no setting {key}. {hint}"
