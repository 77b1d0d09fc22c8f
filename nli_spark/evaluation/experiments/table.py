"""A paper's table as data: its cells, the settings of each, and what the paper reports for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# The ways in which the papers held out TOEFL11's essays.
Benchmark = Literal["training folds", "2013 folds", "2013 test", "2017 dev", "2017 test"]


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    changes: Mapping[str, Any]  # to the table's configuration
    published: Mapping[Benchmark, float] = field(default_factory=dict)  # per cent
    needs_tags: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    config: str  # in conf/
    metric: Literal["accuracy", "macro_f1"]
    benchmarks: tuple[Benchmark, ...]
    cells: tuple[Cell, ...]
    scores_sentences: bool = False
