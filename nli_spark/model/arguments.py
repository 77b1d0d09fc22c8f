"""A caller's arguments as settings and essays. No message here shows a value, which may be an essay."""

import hashlib
import os
from collections.abc import Mapping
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


def location_of(path: object, argument: str) -> Location:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`{argument}` must be a path, and is a {kind_of(path)}.")
    if len(os.fspath(path)) > _LONGEST_PATH or "\n" in os.fspath(path):
        raise InputError(f"`{argument}` must be a path, and looks like a text.")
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


def table_of(frame: pd.DataFrame) -> pa.Table:
    """With every value as a string, which is what a file would have."""
    columns = [
        [None if _is_missing(value) else str(value) for value in column] for _, column in frame.items()
    ]
    try:
        return pa.table([pa.array(column, pa.string()) for column in columns], list(map(str, frame.columns)))
    except UnicodeError:
        raise InputError("A text holds half of a Unicode surrogate pair. Decode it again.") from None


def with_essays(settings: Settings, cache: StageCache, essays: pa.Table) -> Settings:
    """Name a table in memory as the essays. The same rows, in any order, share one copy and its stages."""
    rows = (row for batch in essays.to_batches() for row in batch.to_pylist())
    digests = sorted(hashlib.sha256(repr(row).encode()).hexdigest() for row in rows)
    stage = cache.stage(
        "Storing the essays",
        digests,
        lambda folder: write_parts(essays.combine_chunks().to_batches(), folder / "essays"),
    )
    if not digests:
        raise InputError("There are no essays: the table has no rows.")
    return settings.changed({"essays.path": (stage.folder / "essays").uri})


def _is_missing(value: object) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))
