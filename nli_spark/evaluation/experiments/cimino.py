"""The tables of Cimino and Dell'Orletta (2017), with their published macro-F1 on TOEFL11."""

from collections.abc import Iterator
from typing import Any

from nli_spark.evaluation.experiments.table import Benchmark, Cell, Table
from nli_spark.settings.files import read_config

_BENCHMARKS: tuple[Benchmark, ...] = ("2017 dev", "2013 test", "2017 test")
# Each row's file in conf/, and its figures in the order of _BENCHMARKS.
_CONFIGURATIONS = {
    "Stacked 1": ("cimino-stacked1", (85.25, 85.1, 88.00)),
    "Stacked 2": ("cimino-stacked2", (85.44, 84.9, 88.18)),
    "Not-stacked 1": ("cimino-not-stacked1", (85.26, 84.8, 87.27)),
    "Not-stacked 2": ("cimino-not-stacked2", (84.98, 84.7, 87.64)),
}
_UNIGRAM_BASELINE = 71.04
_ARCHITECTURES = ("stacked", "not-stacked", "average", "vote")
_ABLATIONS = {
    "All features": ("cimino-stacked1", ((85.25, 85.16), (85.26, 84.80), (78.86, 78.96), (74.05, 73.93))),
    "No lexical": ("cimino-no-lexical", ((80.33, 80.14), (79.23, 78.14), (71.48, 71.60), (63.43, 63.11))),
    "No syntax": ("cimino-no-syntax", ((85.26, 85.53), (84.98, 84.89), (79.25, 78.80), (73.84, 73.46))),
}


def _published(figures: tuple[float, ...]) -> dict[Benchmark, float]:
    return dict(zip(_BENCHMARKS, figures, strict=False))


def _stacked(config: str, **more: Any) -> dict[str, Any]:
    return {"stacked": read_config(config)["stacked"] | more}


def _configuration_cells() -> Iterator[Cell]:
    yield Cell("Word unigrams", "macro-F1", _stacked("unigram"), {"2017 test": _UNIGRAM_BASELINE})
    for name, (config, figures) in _CONFIGURATIONS.items():
        yield Cell(name, "macro-F1", _stacked(config), _published(figures))


def _ablation_cells() -> Iterator[Cell]:
    for name, (config, by_architecture) in _ABLATIONS.items():
        for architecture, figures in zip(_ARCHITECTURES, by_architecture, strict=True):
            yield Cell(name, architecture, _stacked(config, architecture=architecture), _published(figures))


def _sentence_cells() -> Iterator[Cell]:
    yield Cell(
        "Word unigrams", "macro-F1", _stacked("unigram", architecture="stacked"), _published((35.15, 35.19))
    )
    yield Cell("All features", "macro-F1", {}, _published((39.36, 39.46)))


def _table(name: str, title: str, cells: Iterator[Cell], benchmarks: int) -> Table:
    return Table(
        name=f"cimino-{name}",
        title=f"Cimino and Dell'Orletta 2017, {title}",
        config="cimino-stacked1",
        metric="macro_f1",
        benchmarks=_BENCHMARKS[:benchmarks],
        cells=tuple(cells),
        scores_sentences=name == "sentences",
    )


TABLES = (
    _table("configurations", "Tables 2 to 5: the submitted configurations", _configuration_cells(), 3),
    _table("ablations", "Tables 6 and 7: features by architecture", _ablation_cells(), 2),
    _table("sentences", "Table 8: the L1 of single sentences", _sentence_cells(), 2),
)
