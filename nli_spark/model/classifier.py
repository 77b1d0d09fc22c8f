"""A scikit-learn classifier of strings."""

import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nli_spark.corpus.essays.labels import label_key
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.errors import InputError
from nli_spark.model.arguments import StrPath, kind_of, location_of, settings_of, table_of, with_essays
from nli_spark.model.model import load_model
from nli_spark.model.training import train_model
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import find_or_start_session
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME
from nli_spark.storage.stages import StageCache

Texts: TypeAlias = Iterable[str] | pd.DataFrame
_COLUMNS_READ = ("text", "author", "prompt", "proficiency")


class NliClassifier(ClassifierMixin, BaseEstimator):
    """Tells a writer's L1 from a text. It uses Spark only where a step needs it, and then finds or starts it.

    `config` is a TOML file or a name from conf/. `settings` overrides it by dotted keys, and `system` and
    `language` override both.
    """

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

    def fit(self, X: Texts, y: Iterable[Any], groups: Iterable[Any] | None = None) -> Self:
        """Learn from texts and their L1s. `groups` names each text's writer, if some wrote more than one.

        `X` is a list or Series of strings, or a DataFrame with `text`, and optionally `author`, `prompt`
        and `proficiency`.
        """
        essays = _essays(X)
        labels = _one_for_each(y, len(essays), "y")
        if pd.isna(labels).any():
            raise InputError(f"`y` has no L1 for {pd.isna(labels).sum():,} of the texts. Leave those out.")
        essays["l1"] = labels
        if groups is not None:
            essays["author"] = _one_for_each(groups, len(essays), "groups")
        classes = np.unique(labels)
        if len({label_key(str(label)) for label in classes} - {None}) < len(classes):
            raise InputError(
                "Of the L1s in `y`, one is blank or two differ only in case or spacing. Mend them."
            )
        own_folder = tempfile.TemporaryDirectory(prefix="nli-spark-model-")
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as work:
            cache = self._cache(Location.parse(work))
            settings = with_essays(self._settings(), cache, table_of(essays))
            train_model(settings, cache, self._runner(), Location.parse(own_folder.name))
        self._own_folder = own_folder
        self._open(Location.parse(own_folder.name))
        # The settings may have left some labels out, or renamed them.
        given = {label_key(str(label)): label for label in classes}
        self.classes_ = np.unique([given.get(label_key(label), label) for label in self._model.labels])
        return self

    def predict_proba(self, X: Texts) -> NDArray[np.float64]:
        """A row for each text, and a column for each of `classes_`."""
        check_is_fitted(self)
        settings, given = self._settings(), table_of(_essays(X))
        columns = {name: pa.nulls(len(given), pa.string()) for name in TEXT_SCHEMA.names}
        columns |= {name: given[name].combine_chunks() for name in given.column_names}
        columns["form"] = pa.repeat("tokenized" if settings.essays.tokenized else "raw", len(given))
        self._model.require_unchanged()
        answers = self._model.answers(pa.record_batch(columns), settings.undetermined)
        if too_long := answers["reason"].to_pylist().count("too long"):
            raise InputError(
                f"{too_long:,} of the texts are longer than {settings.essays.max_characters:,} characters. "
                "Divide them, or raise essays.max_characters in `settings`."
            )
        keys = [label_key(label) for label in self._model.labels]
        by_label = answers["probabilities"].items.to_numpy().reshape(len(given), len(keys))
        return by_label[:, [keys.index(label_key(str(label))) for label in self.classes_]]

    def predict(self, X: Texts) -> NDArray[Any]:
        """Each text's most probable L1. Like any scikit-learn classifier, it never abstains."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: StrPath) -> None:
        """Write a model folder, as `train` does."""
        check_is_fitted(self)
        self._model.copy_to(location_of(folder, "folder"))

    @classmethod
    def load(cls, folder: StrPath, *, settings: Mapping[str, Any] | None = None) -> Self:
        """Open a model folder. A `fit` after it trains the same system anew, for the same language."""
        classifier = cls(settings=settings)
        classifier._open(location_of(folder, "folder"))
        model = classifier._model
        classifier.system, classifier.language = model.system, model.details["annotator"]["language"]
        classifier.classes_ = np.array(model.labels)
        return classifier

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
                model.copy_to(folder)
                files = [entry.location for entry in folder.walk()]
                state["_files"] = {file.relative_to(folder): file.read_bytes() for file in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", {})
        super().__setstate__(state)
        if MANIFEST_NAME in files:
            self._own_folder = tempfile.TemporaryDirectory(prefix="nli-spark-model-")
            folder = Location.parse(self._own_folder.name)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            self._open(folder)

    def _open(self, folder: Location) -> None:
        self._model = load_model(self._settings(), self._cache(folder.parent), self._runner(), folder)

    def _settings(self) -> Settings:
        named = {"system": self.system, "annotate.language": self.language}
        given = {key: value for key, value in named.items() if value is not None}
        return settings_of(self.config, self.settings).changed(given, origin="the arguments")

    def _cache(self, work: Location) -> StageCache:
        """A cluster's executors need a work folder that they can reach, which the settings may name."""
        named = self._settings().work
        return StageCache(Location.parse(named) if named else work)

    def _runner(self) -> Runner:
        settings = self._settings()
        return Runner(lambda: find_or_start_session(settings), settings.spark)


def _essays(texts: Texts) -> pd.DataFrame:
    """The column `text`, and those of a DataFrame's others that are read."""
    if isinstance(texts, pd.DataFrame):
        if "text" not in texts and texts.shape[1] != 1:
            raise InputError("`X` has several columns, and none is named text. Give the one with the texts.")
        frame = texts if "text" in texts else texts.set_axis(["text"], axis="columns")
        essays = frame[[name for name in _COLUMNS_READ if name in frame]].reset_index(drop=True)
    elif isinstance(texts, np.ndarray) and texts.ndim == 2 and texts.shape[1] == 1:
        essays = pd.DataFrame({"text": texts[:, 0]})
    elif isinstance(texts, Iterable) and not isinstance(texts, str | bytes | Mapping):
        essays = pd.DataFrame({"text": pd.Series(list(texts), dtype=object)})
    else:
        raise InputError(f"`X` must be a list of strings or a pandas object, and is a {kind_of(texts)}.")
    for position, text in enumerate(essays["text"].where(essays["text"].notna(), "")):
        if not isinstance(text, str):
            raise InputError(f"`X` must hold strings, and at position {position} has a {kind_of(text)}.")
    return essays


def _one_for_each(values: Iterable[Any], texts: int, argument: str) -> NDArray[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"`{argument}` must have a value for each text, and is a {kind_of(values)}.")
    column = pd.DataFrame(values if hasattr(values, "shape") else list(values))
    if column.shape != (texts, 1):
        raise InputError(
            f"`{argument}` must have one value for each of the {texts:,} texts, and has {column.size:,}."
        )
    return column.iloc[:, 0].to_numpy()
