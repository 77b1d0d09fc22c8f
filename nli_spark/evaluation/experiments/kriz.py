"""The tables of Kríž, Holub and Pecina (2015), with their published accuracies on TOEFL11."""

from collections.abc import Iterator
from typing import Any

from nli_spark.evaluation.experiments.table import Benchmark, Cell, Table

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


def _alone(row: str, column: str, family: str, published: dict[Benchmark, float], **more: Any) -> Cell:
    """One family's cross-entropies, with no other feature."""
    changes = {"families": [family], "statistics": False, "prompt_and_proficiency": False, **more}
    return Cell(row, column, {"cross_entropy": changes}, published, needs_tags=family.startswith("tags"))


def _smoothing_cells() -> Iterator[Cell]:
    for method, figures in _BY_SMOOTHING.items():
        for order, figure in zip(_ORDERS, figures, strict=True):
            yield _alone(
                method, f"order {order}", f"tokens:{order}", {"training folds": figure}, smoothing=method
            )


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
            yield Cell(
                kernel, multiclass, {"cross_entropy": {"kernel": kernel, "multiclass": multiclass}}, published
            )


def _table(name: str, title: str, cells: Iterator[Cell], benchmark: Benchmark = "2013 folds") -> Table:
    return Table(
        f"kriz-{name}", f"Kríž et al. 2015, {title}", "kriz-2015", "accuracy", (benchmark,), (*cells,)
    )


TABLES = (
    _table("smoothing", "Table 1: token models by smoothing and order", _smoothing_cells(), "training folds"),
    _table("families", "Table 2: feature families by order", _family_cells()),
    _table("casing", "Table 3: original against lower-cased text", _casing_cells()),
    _table(
        "combinations",
        "Table 4: characters (C), tokens (T), suffixes (S4), tags (P), "
        "prompt and proficiency (PR), statistics (ST)",
        _combination_cells(),
    ),
    _table("svm", "section 5.1: SVM kernels and multiclass strategies", _svm_cells()),
)
