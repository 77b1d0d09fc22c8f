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
    location_of,
    settings_of,
    with_essays,
    wrong_kind,
)
from nli_spark.corpus.columns import Header, Wanted, wanted_columns
from nli_spark.corpus.labels import label_key, some_of
from nli_spark.corpus.schema import TEXT_SCHEMA, UnreadableError
from nli_spark.explain.counts import write_counts
from nli_spark.model.model import Model
from nli_spark.model.training import train_model
from nli_spark.model.verdicts import by_label
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import find_or_start_session
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

Texts: TypeAlias = Iterable[str] | pd.DataFrame
_COLUMNS_READ = ("text", "author", "prompt", "proficiency")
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
            own = pd.to_numeric(_one_for_each(sample_weight, len(essays), "sample_weight"), errors="coerce")
            if not (np.isfinite(own).all() and (own >= 0).all() and own.any()):
                raise ArgumentError("`sample_weight` must be finite numbers, none negative and not all zero.")
            weights, essays = dict(zip(essays["id"], own, strict=True)), essays[own > 0]

        # The columns have their usual names by now.
        settings = settings.model_copy(update={"essays": settings.essays.model_copy(update={"columns": {}})})
        own_folder = tempfile.TemporaryDirectory(prefix="nli-spark-model-")
        out = Location.parse(own_folder.name)
        runner = Runner(lambda: find_or_start_session(settings), settings.spark)
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            # A cluster's executors need a work folder that they can reach, which the settings may name.
            cache = StageCache(Location.parse(settings.work or scratch))
            train_model(with_essays(settings, cache, essays), cache, runner, out, write_counts, weights)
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
        model.require_unchanged()
        parts = [np.empty((0, len(model.labels)))]
        word_counts: list[int] = []
        for answers in map(model.answers, batches_of(essays)):
            parts.append(by_label(answers["probabilities"], len(model.labels)))
            word_counts += answers["word_count"].to_pylist()
        if unread := [str(position) for position, count in enumerate(word_counts) if not count]:
            raise ArgumentError(
                f"`X` has no text at position {some_of(unread)}, or one that is longer than "
                f"essays.max_characters ({settings.essays.max_characters:,}). Leave those out, or raise that."
            )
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
    """Those of _COLUMNS_READ that `X` has. A table's are found as the jobs find them."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise wrong_kind("X", "a list of strings or a pandas object", texts)
    is_table = getattr(texts, "ndim", 1) == 2
    table = pd.DataFrame(texts if is_table else pd.Series(list(texts), dtype=object)).reset_index(drop=True)
    mapped = wanted_columns(settings.essays.columns).names
    # A configuration names the columns of its corpus's files, and `X` may have ours instead.
    wanted = Wanted("text", {name: (*mapped[name], name) for name in _COLUMNS_READ if name in mapped})
    try:
        places = Header(list(map(str, table)), wanted).positions if table.shape[1] != 1 else {"text": 0}
    except UnreadableError:
        raise ArgumentError("`X` has several columns, so name one text, and no two alike.") from None
    essays = pd.DataFrame({name: table.iloc[:, at] for name, at in places.items()})
    for position, text in essays["text"].dropna().items():
        if not isinstance(text, str):
            raise wrong_kind(f"X[{position}]", "a string", text)
    return essays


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


def _one_for_each(values: Iterable[Any], texts: int, argument: str) -> NDArray[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise wrong_kind(argument, "a value for each text", values)
    column = pd.DataFrame(values if hasattr(values, "shape") else list(values))
    if column.shape != (texts, 1):
        raise ArgumentError(f"`{argument}` has {column.size:,} values, not one for each of {texts:,} texts.")
    return column.iloc[:, 0].to_numpy()
