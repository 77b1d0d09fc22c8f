"""An evaluation for people: report.html with its tables and figures, and the lines on standard output."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from nli_spark.report import plots
from nli_spark.report.evaluation_tables import Summary, evaluation_tables, ordered_confusion, per_l1_table
from nli_spark.report.pages import left_out_text, percent, percent_range, render
from nli_spark.report.table_files import save_tables
from nli_spark.report.tables import as_text
from nli_spark.storage.location import Location

REPORT_FILE = "report.html"


def save_report(summary: Summary, predictions: pd.DataFrame, out: Location) -> None:
    tables = evaluation_tables(summary, predictions)
    save_tables(tables.values(), out)
    figures: dict[str, Callable[[], Any]] = {
        "confusion_matrix": lambda: plots.confusion_plot(*ordered_confusion(summary)),
        "by_length": lambda: plots.length_plot(summary["by_length"]),
        "calibration": lambda: plots.calibration_plot(summary["calibration_curve"]),
    }
    if curve := summary["learning_curve"]:
        figures["learning_curve"] = lambda: plots.learning_curve_plot(curve, summary["system"])
    page = render(
        "evaluation.html",
        summary=summary,
        remarks=_remarks(summary),
        tables=tables,
        figures=plots.save_plots(figures, summary["labels"], out),
    )
    (out / REPORT_FILE).write_text(page)


def evaluation_text(summary: Summary) -> str:
    def line(title: str, figures: dict[str, Any], key: str) -> str:
        interval = percent_range(figures[f"{key}_interval"])
        return f"{title:20}{percent(figures[key]):>6}  (95% interval {interval})"

    lines = [
        f"{summary['system']} on {summary['essays']:,} essays, with {summary['protocol']}",
        *(f"Warning: {warning}" for warning in summary["warnings"]),
        line("Accuracy", summary, "accuracy"),
        line("Macro-F1", summary, "macro_f1"),
    ]
    if summary["baseline"]:
        lines.append(line("Macro-F1 of TF-IDF", summary["baseline"], "macro_f1"))
        lines.append(line("Gain over TF-IDF", summary["baseline"], "macro_f1_gain"))
    lines.append(line("Calibration error", summary, "calibration_error"))
    lines += ["", as_text(per_l1_table(summary)), "", *_remarks(summary)]
    return "\n".join([*lines, summary["notice"]] if summary["notice"] else lines)


def _remarks(summary: Summary) -> list[str]:
    """What the figures cover, and what they do not."""
    remarks = [left_out_text(summary["left_out"])] if summary["left_out"] else []
    if untested := [label for label, found in summary["per_l1"].items() if not found["essays"]]:
        remarks.append(f"No held-out essay has the L1 {', '.join(untested)}. {summary['macro_f1_rule']}")
    if without := summary["essays_without_author"]:
        which = "The essays have" if without == summary["essays"] else f"{without:,} held-out essays have"
        remarks.append(
            f"{which} no author, so each counts as another person's. If people wrote several, "
            "add an `author` column: without it the score may be too high, and the intervals too narrow."
        )
    if check := summary["prompt_alone"]:
        remarks.append(
            f"The prompt alone gives a macro-F1 of {percent(check['macro_f1'])} "
            f"({percent_range(check['macro_f1_interval'])}) on {check['folds']}, "
            f"where chance is at most {percent(check['chance_macro_f1'])}."
            + " The system saw no essay's prompt in training."
            * (check["seen_in_training"] is False)
        )
    elif summary["per_prompt"]:
        remarks.append("The essays have one prompt, so the prompt alone tells nothing of the L1.")
    return remarks
