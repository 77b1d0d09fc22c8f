"""A scikit-learn classifier of strings."""

import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nli_spark.api.arguments import (
    ArgumentError,
    StrPath,
    batches_of,
    kind_of,
    location_of,
    settings_of,
    with_essays,
)
from nli_spark.corpus.columns import name_key
from nli_spark.corpus.labels import label_key, some_of
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.corpus.words import WORD
from nli_spark.explain.counts import write_counts
from nli_spark.model.model import Model
from nli_spark.model.training import train_model
from nli_spark.model.verdicts import TOO_LONG, by_label
from nli_spark.settings import Settings
from nli_spark.settings.corpus import Column
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import find_or_start_session
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

Texts: TypeAlias = Iterable[str] | pd.DataFrame
_COLUMNS_READ: tuple[Column, ...] = ("text", "author", "prompt", "proficiency")
_NESTED = "settings__"


class NliClassifier(ClassifierMixin, BaseEstimator):
    """Tells a writer's L1 from a text. It uses Spark only for a large corpus, and then finds or starts it.

    `config` is a TOML file or a name from conf/. `settings` overrides it by dotted keys, and `system` and
    `language` override both.
    """

    # With metadata routing on, the groups that split the folds reach `fit` unasked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        system: str | None = None,
        *,
        language: str | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.system = system
        self.language = language
        self.config = config
        self.settings = settings

    def fit(
        self,
        X: Texts,
        y: Iterable[Any],
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Learn from texts and their L1s. `groups` names each text's writer, if some wrote more than one.

        `X` is a list or Series of strings, or a DataFrame with `text`, and optionally `author`, `prompt`
        and `proficiency`. `sample_weight` multiplies each text's loss, and 0 leaves the text out.
        """
        settings = self._settings()
        essays = _essays(X, settings)
        essays["id"] = [f"{position:09}" for position in range(len(essays))]
        essays["l1"] = labels = _labels(y, len(essays))
        if groups is not None:
            essays["author"] = _one_for_each(groups, len(essays), "groups")
        weights = None
        if sample_weight is not None:
            own = _weights(sample_weight, len(essays))
            weights, essays = dict(zip(essays["id"], own, strict=True)), essays[own > 0]

        # The columns have their usual names by now.
        settings = settings.model_copy(update={"essays": settings.essays.model_copy(update={"columns": {}})})
        own_folder = tempfile.TemporaryDirectory(prefix="nli-spark-model-")
        out = Location.parse(own_folder.name)
        runner = Runner(lambda: find_or_start_session(settings), settings.spark)
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            # A cluster's executors need a work folder that they can reach, which the settings may name.
            cache = StageCache(Location.parse(settings.work or scratch))
            stored = with_essays(settings, cache, lambda: batches_of(essays))
            train_model(stored, cache, runner, out, write_counts, weights)
        self._own_folder = own_folder
        self._model = Model(settings, out)
        # The settings may have left some labels out, or renamed them.
        given = {label_key(str(label)): label for label in np.unique(labels)}
        self.classes_ = np.unique([given.get(label_key(label), label) for label in self._model.labels])
        return self

    def predict_proba(self, X: Texts) -> NDArray[np.float64]:
        """A row for each text, and a column for each of `classes_`."""
        check_is_fitted(self)
        settings, model = self._settings(), self._model
        essays = _essays(X, settings).reindex(columns=TEXT_SCHEMA.names)
        essays["form"] = "tokenized" if settings.essays.tokenized else "raw"
        if blank := [at for at, text in enumerate(essays["text"]) if pd.isna(text) or not WORD.search(text)]:
            raise ArgumentError(f"`X` has no text at position {some_of(map(str, blank))}. Leave those out.")
        model.require_unchanged()
        parts = [np.empty((0, len(model.labels)))]
        for batch in batches_of(essays):
            answers = model.answers(batch)
            if TOO_LONG in answers["reason"].to_pylist():
                raise ArgumentError(
                    f"`X` has a text that is longer than {settings.essays.max_characters:,} characters. "
                    "Divide it, or raise essays.max_characters in `settings`."
                )
            parts.append(by_label(answers["probabilities"], len(model.labels)))
        keys = [label_key(label) for label in model.labels]
        return np.vstack(parts)[:, [keys.index(label_key(str(label))) for label in self.classes_]]

    def decision_function(self, X: Texts) -> NDArray[np.float64]:
        """Each class's log-probability. With two classes, one number: the log-odds of the second."""
        logs = np.log(self.predict_proba(X).clip(np.finfo(np.float64).tiny))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Texts) -> NDArray[Any]:
        """Each text's most probable L1. Like any scikit-learn classifier, it never abstains."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: StrPath) -> None:
        """Write a model folder, as `train` does."""
        check_is_fitted(self)
        # A folder's labels are tidied strings, so any others are recorded beside them.
        classes = self.classes_.tolist()
        own = {} if classes == list(self._model.labels) else {"classes": classes}
        self._model.copy_to(location_of(folder, "folder"), own)

    @classmethod
    def load(cls, folder: StrPath, *, settings: Mapping[str, Any] | None = None) -> Self:
        """Open a model folder. A `fit` after it trains the same system anew, for the same language."""
        classifier = cls(settings=settings)
        classifier._model = model = Model(classifier._settings(), location_of(folder, "folder"))
        classifier.system, classifier.language = model.system, model.details["annotator"]["language"]
        classifier.classes_ = np.array(model.details.get("classes", model.labels))
        return classifier

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = self.settings if deep and isinstance(self.settings, Mapping) else {}
        return super().get_params(deep) | {_NESTED + key: value for key, value in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """One setting is named as in `settings__tfidf.cost`, or `settings__tfidf__cost`."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith(_NESTED)}
        super().set_params(**params)
        for name, value in nested.items():
            self.settings = {**(self.settings or {}), name.removeprefix(_NESTED).replace("__", "."): value}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model's folder is temporary, so a pickle holds its files."""
        state = dict(super().__getstate__())
        state.pop("_own_folder", None)
        if model := state.pop("_model", None):
            with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
                folder = Location.parse(scratch)
                model.copy_to(folder, {})
                files = [entry.location for entry in folder.walk()]
                state["_files"] = {file.relative_to(folder): file.read_bytes() for file in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", {})
        super().__setstate__(state)
        if files:
            self._own_folder = tempfile.TemporaryDirectory(prefix="nli-spark-model-")
            folder = Location.parse(self._own_folder.name)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            self._model = Model(self._settings(), folder)

    def _settings(self) -> Settings:
        named = {"system": self.system, "annotate.language": self.language}
        given = {key: value for key, value in named.items() if value is not None}
        return settings_of(self.config, self.settings).changed(given, origin="the arguments")


def _essays(texts: Texts, settings: Settings) -> pd.DataFrame:
    """The column `text`, and those of a DataFrame's others that are read."""
    if isinstance(texts, pd.DataFrame):
        essays = _named_columns(texts.reset_index(drop=True), settings)
    elif isinstance(texts, np.ndarray) and texts.ndim == 2 and texts.shape[1] == 1:
        essays = pd.DataFrame({"text": texts[:, 0]})
    elif isinstance(texts, Iterable) and not isinstance(texts, str | bytes | Mapping):
        essays = pd.DataFrame({"text": pd.Series(list(texts), dtype=object)})
    else:
        raise ArgumentError(f"`X` must be a list of strings or a pandas object, and is a {kind_of(texts)}.")
    for position, text in essays["text"].dropna().items():
        if not isinstance(text, str):
            raise ArgumentError(f"`X` must hold strings, and at position {position} has a {kind_of(text)}.")
    return essays


def _named_columns(frame: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Columns are found as the jobs find them: in any letter case, and through `essays.columns`."""
    if frame.shape[1] == 1:
        return frame.set_axis(["text"], axis="columns")
    keys, found = [name_key(str(name)) for name in frame.columns], {}
    for column in _COLUMNS_READ:
        names = settings.essays.columns.get(column, column)
        wanted = map(name_key, [names] if isinstance(names, str) else names)
        if key := next((key for key in wanted if key in keys), None):
            if keys.count(key) > 1:
                raise ArgumentError(f"`X` has two columns named {key!r}. Rename one of them.")
            found[column] = frame.iloc[:, keys.index(key)]
    if "text" not in found:
        raise ArgumentError("`X` has several columns, and none is named text. Give the one with the texts.")
    return pd.DataFrame(found)


def _labels(y: Iterable[Any] | None, texts: int) -> NDArray[Any]:
    if y is None:
        raise ArgumentError("`fit` requires y to be passed, but the target y is None. Give each text's L1.")
    labels = _one_for_each(y, texts, "y")
    if missing := pd.isna(labels).sum():
        raise ArgumentError(f"`y` has no L1 for {missing:,} of the texts. Leave those out.")
    classes = np.unique(labels)
    if len({label_key(str(label)) for label in classes} - {None}) < len(classes):
        raise ArgumentError("Of the L1s in `y`, one is blank or two differ only in case or spacing.")
    return labels


def _weights(sample_weight: Iterable[float], texts: int) -> NDArray[np.float64]:
    weights = pd.to_numeric(_one_for_each(sample_weight, texts, "sample_weight"), errors="coerce")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ArgumentError("`sample_weight` must hold finite numbers, none negative and not all zero.")
    return np.asarray(weights, np.float64)


def _one_for_each(values: Iterable[Any], texts: int, argument: str) -> NDArray[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ArgumentError(f"`{argument}` must have a value for each text, and is a {kind_of(values)}.")
    column = pd.DataFrame(values if hasattr(values, "shape") else list(values))
    if column.shape != (texts, 1):
        raise ArgumentError(
            f"`{argument}` must have one value for each of the {texts:,} texts, and has {column.size:,}."
        )
    return column.iloc[:, 0].to_numpy()
