"""An evaluation for people: report.html, and the lines on standard output."""

import json
from typing import Any

import pandas as pd

from nli_spark.report.pages import percent, percent_range, render
from nli_spark.report.plots import calibration_plot, length_plot

_MISTAKES_SHOWN = 10


def evaluation_page(summary: dict[str, Any], predictions: pd.DataFrame) -> str:
    mistakes = predictions[predictions["l1"] != predictions["predicted"]]
    settings = pd.json_normalize(summary["settings"]).iloc[0].to_dict()
    return render(
        "evaluation.html",
        summary=summary,
        length_plot=length_plot(summary["by_length"]),
        calibration_plot=calibration_plot(summary["calibration_curve"]),
        mistakes=mistakes.nlargest(_MISTAKES_SHOWN, "probability").to_dict("records"),
        settings={
            key: json.dumps(value, ensure_ascii=False) for key, value in settings.items() if value is not None
        },
    )


def evaluation_text(summary: dict[str, Any]) -> str:
    def line(title: str, figures: dict[str, Any], key: str) -> str:
        interval = percent_range(figures[f"{key}_interval"])
        return f"{title:20}{percent(figures[key]):>6}  (95% interval {interval})"

    lines = [
        f"{summary['system']} on {summary['essays']:,} essays, with {summary['protocol']}",
        line("Accuracy", summary, "accuracy"),
        line("Macro-F1", summary, "macro_f1"),
    ]
    if summary["baseline"]:
        lines.append(line("Macro-F1 of TF-IDF", summary["baseline"], "macro_f1"))
        lines.append(line("Gain over TF-IDF", summary["baseline"], "macro_f1_gain"))
    lines.append(line("Calibration error", summary, "calibration_error"))
    per_l1 = pd.DataFrame.from_dict(summary["per_l1"], orient="index")
    lines += ["", per_l1.to_string(float_format=percent), ""]
    return "\n".join([*lines, summary["notice"]] if summary["notice"] else lines)
