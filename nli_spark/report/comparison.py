"""A comparison for people: comparison.html with its tables and figures, and the lines on standard output."""

from functools import partial
from typing import Any

from nli_spark.report import plots
from nli_spark.report.pages import render
from nli_spark.report.table_files import save_tables
from nli_spark.report.tables import Cell, PValue, Table, as_text, share_of
from nli_spark.storage.location import Location

PAGE_FILE = "comparison.html"
_TEST_HEADINGS = ("Difference", "p", "p (Holm)")
Comparison = dict[str, Any]


def save_comparison(comparison: Comparison, out: Location) -> None:
    overall = [_systems(comparison), *(_differences(comparison, key) for key in ("macro_f1", "accuracy"))]
    by_pair = _pair_tables(comparison)
    save_tables([*overall, *by_pair], out)
    figures = {
        table.name: partial(plots.difference_plot, pair)
        for table, pair in zip(by_pair, comparison["pairs"], strict=True)
    }
    labels = [label for each in comparison["evaluations"] for label in (each["name"], *each["per_l1"])]
    page = render(
        "comparison.html",
        comparison=comparison,
        method=_method(comparison),
        overall=overall,
        by_pair=by_pair,
        figures=plots.save_plots(figures, labels, out),
    )
    (out / PAGE_FILE).write_text(page)


def comparison_text(comparison: Comparison) -> str:
    tables = [_systems(comparison), _differences(comparison, "macro_f1")]
    if len(comparison["pairs"]) == 1:
        tables += _pair_tables(comparison)
    parts = [f"Warning: {warning}" for warning in comparison["warnings"]]
    parts += [f"{table.title}\n{as_text(table)}" for table in tables]
    return "\n\n".join(filter(None, [*parts, _method(comparison), comparison["notice"]]))


def _method(comparison: Comparison) -> str:
    return (
        f"Per cent, on {comparison['essays']:,} essays. The 95% intervals are paired, from resampling "
        f"{comparison['resampled']}. The two-tailed p-values are from {comparison['permutations']:,} "
        "permutations, which swap two systems' answers by the same units."
    )


def _systems(comparison: Comparison) -> Table:
    rows = [
        [each["name"], each["system"], share_of(each, "accuracy"), share_of(each, "macro_f1")]
        for each in comparison["evaluations"]
    ]
    headings = ["Evaluation", "System", "Accuracy", "Macro-F1"]
    return Table("results", "Results", headings, rows, comparison["macro_f1_rule"])


def _differences(comparison: Comparison, key: str) -> Table:
    rows = [[pair["first"], pair["second"], *_test_cells(pair[key])] for pair in comparison["pairs"]]
    title = f"Differences in {'macro-F1' if key == 'macro_f1' else key}"
    note = "The first less the second. Holm's p-value allows for the number of pairs."
    return Table(f"differences_{key}", title, ["First", "Second", *_TEST_HEADINGS], rows, note)


def _pair_tables(comparison: Comparison) -> list[Table]:
    """A table for each pair, named by the two evaluations' places among the arguments."""
    per_l1 = {each["name"]: each["per_l1"] for each in comparison["evaluations"]}
    place = {name: number for number, name in enumerate(per_l1, 1)}
    tables = []
    for pair in comparison["pairs"]:
        first, second = pair["first"], pair["second"]
        rows = [
            [
                label,
                per_l1[first][label]["essays"],
                *(share_of(per_l1[name][label], "f1") for name in (first, second)),
                *_test_cells(found),
            ]
            for label, found in pair["per_l1"].items()
        ]
        headings = ["L1", "Essays", first, second, *_TEST_HEADINGS]
        name, title = f"per_l1_{place[first]}_{place[second]}", f"F1 of each L1: {first} against {second}"
        tables.append(Table(name, title, headings, rows, "Holm's p-value allows for the number of L1s."))
    return tables


def _test_cells(found: dict[str, Any]) -> list[Cell]:
    return [
        share_of(found, "difference", signed=True),
        PValue(found["p_value"]),
        PValue(found["p_value_holm"]),
    ]
