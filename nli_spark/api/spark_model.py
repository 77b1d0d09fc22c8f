"""Train, load and score in the caller's own Spark session, which is neither configured nor stopped."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from pyspark.ml import Transformer
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasInputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.api.arguments import ArgumentError, StrPath, location_of, settings_of, with_essays, wrong_kind
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.errors import ModelError
from nli_spark.explain.counts import write_counts
from nli_spark.model.model import Model
from nli_spark.model.training import train_model
from nli_spark.model.verdicts import VERDICT_SCHEMA
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import check_session
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache, job_folders

_CALLERS_ROW = "_callers_row"
_ADDED_COLUMNS = [name for name in VERDICT_SCHEMA.names if name != "word_count"]
# Those that bear on scoring. Spark's options, which may hold keys, must not be saved with a pipeline.
_SCORING_SETTINGS = {"undetermined", "essays", "cross_entropy"}


class NliModel(Transformer, HasInputCol, DefaultParamsReadable, DefaultParamsWritable):
    """A trained model for DataFrames, and a stage of a Spark ML Pipeline. `train` and `load` make one."""

    folder: Param[str] = Param(Params._dummy(), "folder", "the model's folder")
    modelFingerprint: Param[str] = Param(Params._dummy(), "modelFingerprint", "the model that it must hold")
    settings: Param[str] = Param(Params._dummy(), "settings", "the settings of scoring, as JSON")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="text")
        self._opened: Model | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self._model.labels

    @property
    def system(self) -> str:
        return self._model.system

    @property
    def fingerprint(self) -> str:
        return self._model.fingerprint

    def setInputCol(self, name: str) -> "NliModel":
        """Name the column of texts that `transform` reads."""
        return self._set(inputCol=name)

    def score(
        self, texts: DataFrame, *, text_column: str = "text", threshold: float | None = None
    ) -> DataFrame:
        """Keep every row and column, and add the answer's: predicted, reason, best_guess and the rest."""
        model = self._model
        _check_columns(texts, text_column)
        check_session(texts.sparkSession)
        model.require_unchanged()
        if model.conllu_layers:
            model.refuse_plain_text()
        scorer = model.scorer
        if threshold is not None:
            usual = Settings(undetermined=model.undetermined)
            changed = usual.changed({"undetermined.threshold": threshold}, origin="the arguments")
            scorer = replace(scorer, undetermined=changed.undetermined)
        packed = _as_texts(texts, text_column, model.settings)
        answers = scorer.answer_frame(packed, packed.select(_CALLERS_ROW).schema)
        return answers.select(f"{_CALLERS_ROW}.*", *_ADDED_COLUMNS)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.score(dataset, text_column=self.getInputCol())

    @property
    def _model(self) -> Model:
        """A saved pipeline has only the parameters, and opens the folder when it is first used."""
        if self._opened:
            return self._opened
        folder = Location.parse(self.getOrDefault(self.folder))
        model = Model(Settings.model_validate_json(self.getOrDefault(self.settings)), folder)
        if not self.isSet(self.modelFingerprint):
            log.warning("This pipeline does not say which model %s held. Save it again.", folder)
            self._set(modelFingerprint=model.fingerprint)
        if (saved := self.getOrDefault(self.modelFingerprint)) != model.fingerprint:
            raise ModelError(
                f"This pipeline was saved with the model {saved}, and {folder} now holds "
                f"{model.fingerprint}. Put that model back, or make a new pipeline with nli_spark.load."
            )
        self._opened = model
        return model


def train(
    spark: SparkSession,
    essays: DataFrame | pd.DataFrame | StrPath,
    out: StrPath,
    *,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
) -> NliModel:
    """Train as the `train` job does, and save the model in `out`.

    `essays` is any path that the job reads, or a DataFrame with the columns `text` and `l1`.
    `config` is a TOML file or a name from conf/. `settings` overrides it, by dotted keys.
    """
    check_session(spark, needed_for="Training")
    folder = location_of(out, "out")
    chosen = settings_of(config, settings).changed({"out": folder.uri})
    cache = StageCache(job_folders(chosen)[1])
    if isinstance(essays, DataFrame):
        # By way of Parquet, which needs no setting of the caller's session and keeps every type.
        with cache.scratch() as scratch:
            essays.write.parquet((scratch / "essays").spark_uri)
            training = with_essays(chosen, cache, scratch / "essays")
    elif isinstance(essays, pd.DataFrame):
        training = with_essays(chosen, cache, essays)
    else:
        training = chosen.changed({"essays.path": location_of(essays, "essays").uri})
    train_model(training, cache, Runner(lambda: spark, chosen.spark), folder, write_counts)
    return _as_stage(chosen, folder)


def load(spark: SparkSession, folder: StrPath, *, settings: Mapping[str, Any] | None = None) -> NliModel:
    """Open a model folder. Of `settings`, those under `undetermined` and `essays` bear on scoring."""
    check_session(spark)
    return _as_stage(settings_of(None, settings), location_of(folder, "folder"))


def _as_stage(settings: Settings, folder: Location) -> NliModel:
    model = Model(settings, folder)
    as_json = settings.model_dump_json(include=_SCORING_SETTINGS, exclude_unset=True)
    stage = NliModel()._set(folder=folder.uri, modelFingerprint=model.fingerprint, settings=as_json)
    stage._opened = model
    return stage


def _check_columns(texts: DataFrame, text_column: str) -> None:
    # Spark Connect's DataFrame is a class of its own in Spark 3.5.
    if not (type(texts).__module__.startswith("pyspark.sql") and hasattr(type(texts), "mapInArrow")):
        remedy = "Pass it through spark.createDataFrame, or use nli_spark.NliClassifier.load(folder).predict."
        raise wrong_kind("texts", "a Spark DataFrame", texts, remedy)
    if dict(texts.dtypes).get(text_column) != "string":
        found = ", ".join(f"{name} ({kind})" for name, kind in texts.dtypes)
        raise ArgumentError(f"`texts` has no string column {text_column!r}: it has {found}. Set text_column.")
    if taken := ", ".join(name for name in texts.columns if name.lower() in _ADDED_COLUMNS):
        raise ArgumentError(f"`texts` has {taken} already, which scoring adds. Rename or drop.")


def _as_texts(texts: DataFrame, text_column: str, settings: Settings) -> DataFrame:
    """TEXT_SCHEMA, with the caller's columns packed into one, where their names cannot clash with ours."""
    given = {name.lower(): _column(name) for name in texts.columns}
    ours: dict[str, Column] = {name: given[name] for name in ("prompt", "proficiency") if name in given}
    ours |= {"text": _column(text_column), "form": F.lit("tokenized" if settings.essays.tokenized else "raw")}
    return texts.select(
        *(ours.get(name, F.lit(None)).cast("string").alias(name) for name in TEXT_SCHEMA.names),
        F.struct("*").alias(_CALLERS_ROW),
    )


def _column(name: str) -> Column:
    """A column by its very name, dots and all."""
    return F.col("`{}`".format(name.replace("`", "``")))
