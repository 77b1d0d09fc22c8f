"""Named arrays as .npz, without pickle: the one form of cached results and of saved weights."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nli_spark.storage.location import Location
from nli_spark.storage.stages import Name, StageCache

Arrays = Mapping[str, NDArray[Any]]


def save_arrays(file: Location, arrays: Arrays) -> None:
    with file.writing() as path, path.open("wb") as content:
        np.savez(content, allow_pickle=False, **arrays)


def load_arrays(file: Location) -> Arrays:
    with file.reading() as path, np.load(path, allow_pickle=False) as stored:
        return dict(stored)


def cached_arrays(
    cache: StageCache, title: str, keys: Mapping[Name, Any], compute: Callable[[list[Name]], Iterable[Arrays]]
) -> dict[Name, Arrays]:
    """As `cache.stages`, for arrays. `compute` is given the missing names, and gives theirs in turn."""

    def build(folders: Mapping[Name, Location]) -> None:
        for folder, arrays in zip(folders.values(), compute(list(folders)), strict=True):
            save_arrays(folder / "arrays.npz", arrays)

    stages = cache.stages(title, keys, build)
    return {name: load_arrays(stage.folder / "arrays.npz") for name, stage in stages.items()}


def nested(parts: dict[str, Arrays]) -> Arrays:
    """Several sets of arrays as one. `part` takes them out again."""
    return {f"{prefix}.{name}": array for prefix, arrays in parts.items() for name, array in arrays.items()}


def part(arrays: Arrays, prefix: str) -> Arrays:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
