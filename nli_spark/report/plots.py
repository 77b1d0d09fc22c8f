"""The report's plots, as data URIs. No text of a user's is drawn in them."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

_BLUE, _GREY = "#2b6cb0", "#8a94a0"


def length_plot(bands: list[dict[str, Any]]) -> str:
    figure, axes = _accuracy_axes("Words in the essay")
    names = [f"{band['min_words']}–\n{band['max_words']}" for band in bands]
    bars = axes.bar(names, [band["accuracy"] for band in bands], color=_BLUE, width=0.65)
    axes.bar_label(bars, fmt="{:.0%}", padding=2)
    return _as_data_uri(figure)


def calibration_plot(bins: list[dict[str, Any]]) -> str:
    figure, axes = _accuracy_axes("Probability of the predicted L1")
    confidence, accuracy, essays = (
        [row[key] for row in bins] for key in ("confidence", "accuracy", "essays")
    )
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.plot(confidence, accuracy, color=_BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, [8 + 160 * size / max(essays) for size in essays], color=_BLUE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _as_data_uri(figure)


def _accuracy_axes(across: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.0), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel="Accuracy", ylim=(0, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _as_data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
