"""The reports' figures. Each is saved as SVG and as PDF, and a page holds the SVG."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import matplotlib
import numpy as np
from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from nli_spark.progress import log
from nli_spark.report.answers import printable
from nli_spark.storage.location import Location

_BLUE, _GREY = "#2b6cb0", "#6b7683"
_PERCENT_TICKS = range(0, 101, 20)
_MOST_L1S_WITH_COUNTS = 30
_LABEL_WIDTH = 28
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label is text, whatever dollar signs it holds
    "text.usetex": False,
    "svg.fonttype": "none",  # so that the reader's browser chooses the fonts
    "svg.hashsalt": "nli-spark",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def save_plots(
    plots: Mapping[str, Callable[[], Figure]], labels: Iterable[str], out: Location
) -> dict[str, str]:
    """Draw and save each figure under its name. Return the SVGs as data URIs. `labels` choose the fonts."""
    families, missing = _fonts_for(set("".join(map(printable, labels))))
    if missing:
        log.info(
            "No installed font has %s, so the PDF figures use Latin letters.", "".join(sorted(missing)[:9])
        )
    uris = {}
    with matplotlib.rc_context(_STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, draw in plots.items():
            figure = draw()
            svg, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            if missing:
                _romanise(figure, missing)
            else:
                figure.set_layout_engine("none")  # The first file's layout serves the second.
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            (out / f"figures/{name}.svg").write_bytes(svg.getvalue())
            (out / f"figures/{name}.pdf").write_bytes(pdf.getvalue())
            uris[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return uris


def confusion_plot(labels: Sequence[str], counts: Sequence[Sequence[int]]) -> Figure:
    names = [_wrapped(label) for label in labels]
    matrix = np.array(counts)
    shares = 100 * matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    side = 1.3 + 0.42 * len(names) + _inches_wide(names)
    figure = Figure(figsize=(side + 0.9, side), layout="compressed")
    axes = figure.add_subplot(xlabel="Predicted", ylabel="True", aspect="equal")
    mesh = axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.5)
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, names)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label="Share of the row (%)", ticks=[0, 50, 100], fraction=0.05)
    if len(names) <= _MOST_L1S_WITH_COUNTS:
        for row, column in np.argwhere(matrix):
            text = axes.text(column + 0.5, row + 0.5, str(matrix[row, column]), ha="center", va="center")
            text.set(color="white" if shares[row, column] > 55 else "black", size=9, in_layout=False)
    return figure


def length_plot(bands: list[dict[str, Any]]) -> Figure:
    figure, axes = _percent_axes("Words in the essay", "Accuracy (%)")
    names = [f"{band['min_words']}–\n{band['max_words']}" for band in bands]
    bars = axes.bar(names, _percent(bands, "accuracy"), color=_BLUE, width=0.65)
    axes.bar_label(bars, fmt="{:.0f}", padding=2)
    return figure


def calibration_plot(bins: list[dict[str, Any]]) -> Figure:
    figure, axes = _percent_axes("Probability of the predicted L1 (%)", "Accuracy (%)")
    confidence, accuracy = _percent(bins, "confidence"), _percent(bins, "accuracy")
    essays = np.array([row["essays"] for row in bins])
    axes.plot([0, 100], [0, 100], color=_GREY, linestyle="--", linewidth=1)
    axes.plot(confidence, accuracy, color=_BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 160 * essays / essays.max(), color=_BLUE, clip_on=False)
    axes.set_xticks(_PERCENT_TICKS)
    return figure


def learning_curve_plot(points: list[dict[str, Any]], system: str) -> Figure:
    figure, axes = _percent_axes("Training essays", "Macro-F1 (%)")
    sizes = [point["training_essays"] for point in points]
    curves = [("macro_f1", system, _BLUE, "o-"), ("baseline_macro_f1", "TF-IDF", _GREY, "s--")]
    for key, name, colour, marks in curves:
        if key in points[0]:
            axes.plot(sizes, _percent(points, key), marks, color=colour, label=name, markersize=4)
            low, high = _percent(points, f"{key}_interval").T
            axes.fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_xlim(left=0)
    axes.legend(frameon=False)
    return figure


def difference_plot(pair: dict[str, Any]) -> Figure:
    """The difference in macro-F1 and in each L1's F1, with their intervals."""
    names = ["Macro-F1", *map(_wrapped, pair["per_l1"])]
    rows = [pair["macro_f1"], *pair["per_l1"].values()]
    figure = Figure(figsize=(4 + _inches_wide(names), 1.1 + 0.32 * len(rows)), layout="constrained")
    across = f"Difference in F1 (points)\n{_wrapped(pair['first'])} − {_wrapped(pair['second'])}"
    axes = figure.add_subplot(xlabel=across, ylim=(len(rows) - 0.4, -0.6))
    colours = [_BLUE] + [_GREY] * (len(rows) - 1)
    axes.axvline(0, color="black", linewidth=0.6)
    low, high = _percent(rows, "difference_interval").T
    axes.hlines(range(len(rows)), low, high, colors=colours)
    axes.scatter(_percent(rows, "difference"), range(len(rows)), color=colours, s=22)
    axes.set_yticks(range(len(rows)), names)
    return figure


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Matplotlib's own font and the installed ones that these characters need, and those that none has."""

    def lacking(characters: set[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    families = ["sans-serif"]
    missing = lacking(characters, font_manager.findfont("DejaVu Sans"))
    # Not Matplotlib's cached list, which lacks the fonts that were installed after its first run.
    for path in sorted(font_manager.findSystemFonts()) if missing else ():
        with suppress(RuntimeError, OSError):  # a bitmap font, or a damaged one
            font = font_manager.get_font(path)
            rest = lacking(missing, path)
            if rest != missing and font.style_name in ("Regular", "Book") and "Last" not in font.family_name:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing = rest
    return families, missing


def _romanise(figure: Figure, missing: set[str]) -> None:
    """Write in Latin letters the labels that would show as boxes."""

    def drawable(label: Text) -> str:
        return label.get_text() if missing.isdisjoint(label.get_text()) else anyascii(label.get_text())

    axes = figure.axes[0]
    for axis in axes.xaxis, axes.yaxis:
        axis.set_label_text(drawable(axis.label))
        if any(drawable(label) != label.get_text() for label in axis.get_ticklabels()):
            axis.set_ticklabels(list(map(drawable, axis.get_ticklabels())))


def _wrapped(label: str) -> str:
    return textwrap.fill(printable(label), _LABEL_WIDTH, max_lines=2, placeholder="…")


def _inches_wide(names: Sequence[str]) -> float:
    return 0.07 * min(max(map(len, names)), _LABEL_WIDTH)


def _percent(rows: Sequence[dict[str, Any]], key: str) -> np.ndarray:
    return 100 * np.array([row[key] for row in rows])


def _percent_axes(across: str, upwards: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.0))
    # Fixed margins: the labels are ours, and a layout engine would double the time.
    axes = figure.add_axes((0.14, 0.21, 0.83, 0.76), xlabel=across, ylabel=upwards, ylim=(0, 108))
    axes.set_yticks(_PERCENT_TICKS)
    return figure, axes
