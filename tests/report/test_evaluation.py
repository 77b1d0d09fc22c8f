import csv
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from nli_spark.report import plots
from nli_spark.report.rendering import Table
from nli_spark.storage.location import Location
from tests.invented import invented_essays, saved

MARKUP = "<img src=x onerror=\"document.title='run'\">"
LABELS = ["$Alpha$_1 & 5%", "=Beta", MARKUP]


@pytest.fixture(scope="module")
def evaluation(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    essays = invented_essays(10, labels=LABELS, favoured_share=0.05)
    essays = essays.assign(id="</td><script>" + essays["id"], proficiency=["<i>low", "high"] * 15)
    essays["prompt"] = ["@SUM(A1)", r"[x] \input{y} #1 ~^"] * 15
    flags = ["--system", "cross-entropy", "--tagger", "none", "--learning-curve"]
    run("evaluate", "--essays", saved(essays, folder), *flags, "--out", folder / "out")
    return folder / "out"


def test_the_page_is_self_contained_and_escapes_what_users_wrote(evaluation):
    page = (evaluation / "report.html").read_text()
    assert "&lt;img src=x" in page and "&lt;/td&gt;&lt;script&gt;" in page and "&lt;i&gt;low" in page
    assert not re.search("<script|<img src=x|<i>", page)
    assert [source[:18] for source in re.findall('(?:src|href)="([^"]*)', page)] == ["data:image/svg+xml"] * 3
    assert '"\'=Beta"' in (evaluation / "predictions.csv").read_text()


def test_the_baseline_stands_beside_the_system(evaluation):
    metrics = json.loads((evaluation / "metrics.json").read_text())
    baseline = metrics["baseline"]
    assert baseline["macro_f1_gain"] == pytest.approx(metrics["macro_f1"] - baseline["macro_f1"])
    assert (
        f"Macro-F1 of TF-IDF <b>{100 * baseline['macro_f1']:.1f}" in (evaluation / "report.html").read_text()
    )


def test_every_table_of_the_page_is_saved_with_the_figures_of_metrics_json(evaluation):
    metrics = json.loads((evaluation / "metrics.json").read_text())
    page = (evaluation / "report.html").read_text()
    names = {name.replace("-", "_") for name in re.findall('<table id="([^"]*)', page)}
    assert {"per_l1", "per_prompt", "confusion_matrix", "learning_curve"} <= names
    for ending in ("csv", "tex"):
        assert names <= {path.stem for path in (evaluation / "tables").glob(f"*.{ending}")}
    per_l1 = pd.read_csv(evaluation / "tables/per_l1.csv", index_col="L1")
    beta = metrics["per_l1"]["=Beta"]
    assert per_l1.loc["'=Beta", ["F1", "F1 low", "F1 high"]].tolist() == pytest.approx(
        [beta["f1"], *beta["f1_interval"]]
    )
    confusion = pd.read_csv(evaluation / "tables/confusion_matrix.csv", index_col=0)
    predictions = pd.read_csv(evaluation / "predictions.csv")
    counted = pd.crosstab(predictions["l1"], predictions["predicted"])
    assert confusion.to_dict() == counted.to_dict()
    curve = metrics["learning_curve"]
    assert [point["training_essays"] for point in curve] == [9, 9, 12, 18, 24]
    assert curve[-1]["macro_f1"] == metrics["macro_f1"]


def test_no_cell_of_a_table_would_run_in_a_spreadsheet(evaluation):
    cells = [
        cell
        for path in evaluation.rglob("*.csv")
        for row in csv.reader(path.read_text().splitlines(), quoting=csv.QUOTE_NONNUMERIC)
        for cell in row
    ]
    assert "'@SUM(A1)" in cells
    assert [cell for cell in cells if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@"))] == []


def test_each_figure_is_saved_twice_and_holds_labels_as_text(evaluation):
    for name in ("confusion_matrix", "calibration", "by_length", "learning_curve"):
        assert (evaluation / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(evaluation / f"figures/{name}.svg").getroot().tag.endswith("svg")
    assert LABELS[0] in ElementTree.parse(evaluation / "figures/confusion_matrix.svg").getroot().itertext()


def test_a_figure_keeps_any_script_as_svg_and_draws_no_box_as_pdf(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    labels = ["中文", "हिन्दी", "العربية"]
    figure = plots.confusion_plot(labels, [[3, 1, 0], [0, 4, 0], [1, 1, 2]])
    plots.save_plots({"matrix": lambda: figure}, labels, Location.parse(tmp_path))
    assert set(labels) <= set(ElementTree.parse(tmp_path / "figures/matrix.svg").getroot().itertext())
    # Matplotlib's own font has Arabic, and its Last Resort font has the boxes.
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == [
        "ZhongWen",
        "hindi",
        labels[2],
    ]
    assert b"LastResort" not in (tmp_path / "figures/matrix.pdf").read_bytes()


@pytest.mark.integration
def test_the_latex_compiles_and_shows_labels_as_they_were_written(run, evaluation, tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not on the PATH")
    run("compare", evaluation, "--baseline", "--out", tmp_path / "comparison")
    essays = saved(invented_essays(4), tmp_path)
    run("experiment", "cimino-sentences", "--essays", essays, "--tagger", "none", "--out", tmp_path)
    labels = [f"*Español {number}" for number in range(14)]
    matrix = Table("wide", "", ["", *labels], [[label, *range(14)] for label in labels], is_matrix=True)
    (tmp_path / "wide.tex").write_text(matrix.as_latex())
    parts = [rf"\input{{{path}}}" for folder in (evaluation, tmp_path) for path in folder.rglob("*.tex")]
    parts += [rf"\includegraphics{{{path}}}" for path in evaluation.rglob("*.pdf")]
    start = r"\documentclass{article}\usepackage[a3paper]{geometry}\usepackage{graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n".join([start, *parts, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    compiled = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120
    )
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    # LaTeX's default font draws an underscore as a rule.
    for shown in ("$Alpha$ 1 & 5%", r"[x] \input{y} #1", "</td><script>", "14. *Espa", "Word unigrams"):
        assert shown in text


@pytest.mark.integration
def test_chromium_shows_the_sections_and_runs_nothing(evaluation, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}"]
    quiet += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, "--headless", *quiet, "--dump-dom", (evaluation / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Evaluation of cross-entropy</title>" in dom
    assert dom.count("<img") == 3
    sections = {
        "Confusion matrix",
        "Each L1",
        "Each proficiency",
        "Accuracy by text length",
        "Calibration",
        "Settings",
    }
    assert sections <= set(re.findall("<h2>(.*?)</h2>", dom))
