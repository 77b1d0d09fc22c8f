"""The papers' result tables as data: each cell's settings, and its published figure on TOEFL11."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nli_spark.errors import SettingsError
from nli_spark.settings.files import read_config

# The ways in which the papers held out TOEFL11's essays.
Benchmark = Literal["training folds", "2013 folds", "2013 test", "2017 dev", "2017 test"]


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    changes: Mapping[str, Any]  # to the experiment's configuration
    published: Mapping[Benchmark, float] = field(default_factory=dict)  # per cent
    needs_tags: bool = False


@dataclass(frozen=True)
class Experiment:
    """One of a paper's tables."""

    name: str
    title: str
    config: str  # in conf/
    metric: Literal["accuracy", "macro_f1"]
    benchmarks: tuple[Benchmark, ...]
    cells: tuple[Cell, ...]


# Kríž, Holub and Pecina (2015) report accuracy.
_ORDERS = range(3, 9)
_BY_SMOOTHING = {
    "witten-bell-backoff": (61.3, 61.8, 61.8, 61.9, 62.0, 62.0),
    "witten-bell": (65.8, 66.4, 66.4, 66.3, 66.3, 66.2),
    "ristad": (69.6, 69.7, 69.6, 69.7, 69.6, 69.8),
    "chen-goodman": (56.8, 58.5, 58.8, 68.8, 59.0, 59.0),  # 68.8 is as printed, and looks like 58.8
    "kneser-ney-backoff": (59.0, 60.6, 61.0, 61.2, 61.2, 61.3),
    "kneser-ney": (77.5, 77.8, 77.8, 77.9, 77.9, 77.9),
}
_BY_FAMILY = {
    "characters": (61.4, 70.5, 73.0, 74.1, 74.6, 74.9),
    "suffixes2": (68.8, 68.4, 68.3, 68.3, 68.3, 68.2),
    "suffixes3": (73.6, 73.2, 73.2, 73.2, 73.1, 73.0),
    "suffixes4": (75.5, 75.3, 75.4, 75.5, 75.4, 75.4),
    "suffixes5": (77.1, 76.9, 77.2, 77.1, 77.1, 77.1),
    "suffixes6": (77.7, 77.8, 77.8, 77.8, 77.7, 77.8),
    "tokens": (78.0, 78.0, 77.9, 78.0, 77.9, 78.0),
    "tags": (53.1, 53.2, 52.0, 50.4, 49.1, 48.2),
}
_IN_ORIGINAL_CASE = {
    "characters": 44.4,
    "suffixes2": 55.9,
    "suffixes3": 67.4,
    "suffixes4": 70.3,
    "suffixes5": 71.7,
    "suffixes6": 73.2,
    "tokens": 74.6,
}
_FAMILY_OF_LETTER = {"C": "characters:8", "T": "tokens:3", "S4": "suffixes4:3", "P": "tags:3"}
_BY_COMBINATION = {
    "C T S4 P PR ST": 82.43,
    "C T S4 P PR": 82.18,
    "C T S4 PR": 82.16,
    "T S4 P PR": 81.97,
    "C T S4 PR ST": 81.91,
    "C T S4": 81.31,
    "T S4": 81.07,
    "C T": 80.94,
    "C S4 P PR ST": 78.29,
    "T": 77.99,
}

# Cimino and Dell'Orletta (2017) report macro-F1.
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


def _alone(row: str, column: str, family: str, published: dict[Benchmark, float], **more: Any) -> Cell:
    """One family's cross-entropies, with no other feature."""
    changes = {"families": [family], "statistics": False, "prompt_and_proficiency": False, **more}
    return Cell(row, column, {"cross_entropy": changes}, published, needs_tags=family.startswith("tags"))


def _smoothing_cells() -> Iterator[Cell]:
    for method, figures in _BY_SMOOTHING.items():
        for order, figure in zip(_ORDERS, figures, strict=True):
            published: dict[Benchmark, float] = {"training folds": figure}
            yield _alone(method, f"order {order}", f"tokens:{order}", published, smoothing=method)


def _family_cells() -> Iterator[Cell]:
    for kind, figures in _BY_FAMILY.items():
        for order, figure in zip(_ORDERS, figures, strict=True):
            yield _alone(kind, f"order {order}", f"{kind}:{order}", {"2013 folds": figure})


def _casing_cells() -> Iterator[Cell]:
    for kind, figure in _IN_ORIGINAL_CASE.items():
        yield _alone(kind, "original", f"{kind}:3", {"2013 folds": figure}, lowercase=False)
        yield _alone(kind, "lower case", f"{kind}:3", {"2013 folds": _BY_FAMILY[kind][0]}, lowercase=True)


def _combination_cells() -> Iterator[Cell]:
    for combination, figure in _BY_COMBINATION.items():
        parts = combination.split()
        changes = {
            "families": [family for letter, family in _FAMILY_OF_LETTER.items() if letter in parts],
            "statistics": "ST" in parts,
            "prompt_and_proficiency": "PR" in parts,
        }
        yield Cell(combination, "accuracy", {"cross_entropy": changes}, {"2013 folds": figure}, "P" in parts)


def _svm_cells() -> Iterator[Cell]:
    # The paper gives a figure for its choice alone, and says of the others that they did no better.
    chosen: dict[Benchmark, float] = {"2013 folds": _BY_COMBINATION["C T S4 P PR ST"]}
    for kernel in ("linear", "poly", "rbf"):
        for multiclass in ("one-vs-one", "one-vs-all"):
            published = chosen if (kernel, multiclass) == ("linear", "one-vs-one") else {}
            changes = {"cross_entropy": {"kernel": kernel, "multiclass": multiclass}}
            yield Cell(kernel, multiclass, changes, published)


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
    unigrams = _stacked("unigram", architecture="stacked")
    yield Cell("Word unigrams", "macro-F1", unigrams, _published((35.15, 35.19)))
    yield Cell("All features", "macro-F1", {}, _published((39.36, 39.46)))


def _kriz(name: str, title: str, cells: Iterator[Cell], benchmark: Benchmark = "2013 folds") -> Experiment:
    title = f"Kríž et al. 2015, {title}"
    return Experiment(f"kriz-{name}", title, "kriz-2015", "accuracy", (benchmark,), tuple(cells))


def _cimino(name: str, title: str, cells: Iterator[Cell], benchmarks: int) -> Experiment:
    name, title = f"cimino-{name}", f"Cimino and Dell'Orletta 2017, {title}"
    return Experiment(name, title, "cimino-stacked1", "macro_f1", _BENCHMARKS[:benchmarks], tuple(cells))


_LETTERS = "characters (C), tokens (T), suffixes (S4), tags (P), prompt and proficiency (PR), statistics (ST)"
EXPERIMENTS = (
    _kriz("smoothing", "Table 1: token models by smoothing and order", _smoothing_cells(), "training folds"),
    _kriz("families", "Table 2: feature families by order", _family_cells()),
    _kriz("casing", "Table 3: original against lower-cased text", _casing_cells()),
    _kriz("combinations", f"Table 4: {_LETTERS}", _combination_cells()),
    _kriz("svm", "section 5.1: SVM kernels and multiclass strategies", _svm_cells()),
    _cimino("configurations", "Tables 2 to 5: the submitted configurations", _configuration_cells(), 3),
    _cimino("ablations", "Tables 6 and 7: features by architecture", _ablation_cells(), 2),
    _cimino("sentences", "Table 8: the L1 of single sentences", _sentence_cells(), 2),
)


def experiments_named(name: str) -> list[Experiment]:
    """One table, or all of a paper's."""
    found = [each for each in EXPERIMENTS if name in (each.name, each.name.partition("-")[0])]
    if not found:
        names = ", ".join(each.name for each in EXPERIMENTS)
        raise SettingsError(f"There is no table {name!r}. Give kriz, cimino, or one of: {names}.")
    return found
