"""A caller's arguments as settings and essays. No message here shows a value, which may be an essay."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.settings import Settings, with_config
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts, write_parts
from nli_spark.storage.stages import StageCache

StrPath = str | os.PathLike[str]
_LONGEST_PATH = 1000
_ROWS_IN_BATCH = 1000


class ArgumentError(InputError, ValueError):
    """A call's argument cannot be used. It is a ValueError too, as scikit-learn's tools expect."""


def wrong_kind(argument: str, wanted: str, value: object, remedy: str = "") -> ArgumentError:
    """It names the value's type, such as "pandas DataFrame" or "list"."""
    library = type(value).__module__.partition(".")[0]
    kind = f"{library} {type(value).__name__}".removeprefix("builtins ")
    return ArgumentError(f"`{argument}` must be {wanted}, and is a {kind}. {remedy}".strip())


def location_of(path: object, argument: str) -> Location:
    if not isinstance(path, str | os.PathLike):
        raise wrong_kind(argument, "a path", path)
    if len(os.fspath(path)) > _LONGEST_PATH or "\n" in os.fspath(path):
        raise ArgumentError(f"`{argument}` must be a path, and looks like a text.")
    return Location.parse(path)


def settings_of(config: StrPath | None, changes: Mapping[str, Any] | None) -> Settings:
    if not isinstance(changes, Mapping | None):
        raise wrong_kind("settings", "a dict by dotted keys", changes)
    if not isinstance(config, str | os.PathLike | None):
        raise wrong_kind("config", "a TOML file's path or name", config)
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
            arrays = [pa.array(list(map(str, own)), pa.string(), own.isna().to_numpy()) for own in columns]
        except UnicodeError:
            raise ArgumentError("A text holds half of a Unicode surrogate pair. Decode it again.") from None
        yield pa.record_batch(arrays, names=list(map(str, frame.columns)))


def with_essays(settings: Settings, cache: StageCache, table: pd.DataFrame | Location) -> Settings:
    """Store a frame or a Parquet folder as the essays. The same rows, in any order, share one copy."""
    read = read_parts if isinstance(table, Location) else batches_of
    rows = (row for batch in read(table) for row in batch.to_pylist())
    digests = sorted(hashlib.sha256(repr(row).encode()).hexdigest() for row in rows)
    if not digests:
        raise ArgumentError("There are no essays: the table has no rows.")
    stage = cache.stage("Storing the essays", digests, lambda at: write_parts(read(table), at / "essays"))
    return settings.changed({"essays.path": (stage.folder / "essays").uri})
