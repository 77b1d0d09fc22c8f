"""A model file that tasks write side by side, each to a place that was set aside for its lines."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nli_spark.lm.arpa import Lines, headings
from nli_spark.lm.counts import Integers
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to


@dataclass(frozen=True)
class Place:
    """The room of one writer in each section."""

    file: Path
    target: Location  # what the file is to become
    cursors: Integers  # by order: where the next lines go
    ends: Integers

    def write(self, blocks: Iterable[Lines]) -> None:
        with writing_to(self.target), self.file.open("r+b") as model:
            for lines in blocks:
                model.seek(self.cursors[lines.order - 1])
                self.cursors[lines.order - 1] += model.write(lines.text)

    def check_full(self) -> None:
        if not np.array_equal(self.cursors, self.ends):
            raise RuntimeError(f"Lines for {self.target} end at {self.cursors}, and not at {self.ends}")


def lay_out(file: Path, target: Location, extents: Integers) -> list[Place]:
    """Write the headings, and give each writer its place. `extents` is writers x orders x (lines, bytes)."""
    *titles, closing = headings(extents[..., 0].sum(axis=0).tolist())
    sizes, ends = extents[..., 1], np.empty(extents.shape[:2], np.int64)
    with writing_to(target), file.open("wb") as model:
        for depth, title in enumerate(titles):
            model.write(title)
            ends[:, depth] = model.tell() + np.cumsum(sizes[:, depth])
            model.seek(ends[-1, depth])
        model.write(closing)
    return [Place(file, target, end - size, end) for size, end in zip(sizes, ends, strict=True)]
