"""A caller's arguments as settings and essays. No message here shows a value, which may be an essay."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from nli_spark.errors import InputError, SettingsError
from nli_spark.settings import Settings
from nli_spark.settings.files import with_config
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import StageCache

StrPath = str | os.PathLike[str]
_LONGEST_PATH = 1000
_ROWS_IN_BATCH = 1000


class ArgumentError(InputError, ValueError):
    """A call's argument cannot be used. It is a ValueError too, as scikit-learn's tools expect."""


def location_of(path: object, argument: str) -> Location:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"`{argument}` must be a path, and is a {kind_of(path)}.")
    if len(os.fspath(path)) > _LONGEST_PATH or "\n" in os.fspath(path):
        raise ArgumentError(f"`{argument}` must be a path, and looks like a text.")
    return Location.parse(path)


def kind_of(value: object) -> str:
    """Such as "pandas DataFrame" or "list"."""
    library = type(value).__module__.partition(".")[0]
    return type(value).__name__ if library == "builtins" else f"{library} {type(value).__name__}"


def settings_of(config: StrPath | None, changes: Mapping[str, Any] | None) -> Settings:
    if not isinstance(changes, Mapping | None):
        raise SettingsError(f"`settings` must be a dict by dotted keys, and is a {kind_of(changes)}.")
    if not isinstance(config, str | os.PathLike | None):
        raise SettingsError(f"`config` must be a TOML file's path or name, and is a {kind_of(config)}.")
    settings = with_config(Settings(), os.fspath(config)) if config else Settings()
    plain = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in (changes or {}).items()
    }
    return settings.changed(plain)


def batches_of(frame: pd.DataFrame) -> Iterable[pa.RecordBatch]:
    """The rows, with every value as a string, which is what a file would have."""
    for start in range(0, len(frame), _ROWS_IN_BATCH):
        columns = [column for _, column in frame.iloc[start : start + _ROWS_IN_BATCH].items()]
        try:
            arrays = [pa.array(list(map(_as_string, column)), pa.string()) for column in columns]
        except UnicodeError:
            raise ArgumentError("A text holds half of a Unicode surrogate pair. Decode it again.") from None
        yield pa.record_batch(arrays, names=list(map(str, frame.columns)))


def with_essays(
    settings: Settings, cache: StageCache, batches: Callable[[], Iterable[pa.RecordBatch]]
) -> Settings:
    """Store a table, and name it as the essays. The same rows, in any order, share one copy."""
    rows = (row for batch in batches() for row in batch.to_pylist())
    digests = sorted(hashlib.sha256(repr(row).encode()).hexdigest() for row in rows)
    if not digests:
        raise ArgumentError("There are no essays: the table has no rows.")
    stage = cache.stage(
        "Storing the essays", digests, lambda folder: write_parts(batches(), folder / "essays")
    )
    return settings.changed({"essays.path": (stage.folder / "essays").uri})


def _as_string(value: object) -> str | None:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)
