import json
import os
import re
import shutil
import subprocess

import pytest

from tests.invented import invented_essays, saved

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def evaluation(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    essays = invented_essays(10, labels=["$Alpha$", "=Beta", MARKUP], favoured_share=0.05)
    essays = essays.assign(id="</td><script>" + essays["id"], proficiency=["<i>low", "high"] * 15)
    flags = ["--system", "cross-entropy", "--tagger", "none"]
    run("evaluate", "--essays", saved(essays, folder), *flags, "--out", folder / "out")
    return folder / "out"


def test_the_page_is_self_contained_and_escapes_what_users_wrote(evaluation):
    page = (evaluation / "report.html").read_text()
    assert "&lt;img src=x" in page and "&lt;/td&gt;&lt;script&gt;" in page and "&lt;i&gt;low" in page
    assert not re.search("<script|<img src=x|<i>", page)
    assert [source[:18] for source in re.findall('(?:src|href)="([^"]*)', page)] == ["data:image/svg+xml"] * 2
    assert '"\'=Beta"' in (evaluation / "predictions.csv").read_text()


def test_the_baseline_stands_beside_the_system(evaluation):
    metrics = json.loads((evaluation / "metrics.json").read_text())
    baseline = metrics["baseline"]
    assert baseline["macro_f1_gain"] == pytest.approx(metrics["macro_f1"] - baseline["macro_f1"])
    assert (
        f"Macro-F1 of TF-IDF <b>{100 * baseline['macro_f1']:.1f}" in (evaluation / "report.html").read_text()
    )


@pytest.mark.integration
def test_chromium_shows_the_sections_and_runs_nothing(evaluation, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}"]
    quiet += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, "--headless", *quiet, "--dump-dom", (evaluation / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Evaluation of cross-entropy</title>" in dom
    assert dom.count("<img") == 2
    sections = {
        "Confusion matrix",
        "Each L1",
        "Each proficiency",
        "Accuracy by text length",
        "Calibration",
        "Settings",
    }
    assert sections <= set(re.findall("<h2>(.*?)</h2>", dom))
