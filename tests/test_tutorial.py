"""The tutorial's own commands, on MERLIN as its makers ship it."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.processes import CHECKOUT, finished

pytestmark = [pytest.mark.real_data, pytest.mark.integration]


def blocks(language):
    page = (CHECKOUT / "docs/tutorial.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))


def test_its_commands_lead_from_the_download_to_a_paper(real_data, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    published = real_data / "as-published/merlin"
    shutil.copytree(published / "italian", tmp_path / "merlin-text-v1.2/plain/italian")
    (tmp_path / "merlin-metadata-v1.2").mkdir()
    shutil.copy(published / "metadata_ratings_indicators.csv", tmp_path / "merlin-metadata-v1.2")

    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    without_java = os.environ | {"JAVA_HOME": "/nowhere", "PATH": path}
    printed = finished(["bash", "-e", "-c", blocks("sh")], cwd=tmp_path, env=without_java).stdout
    # The last digits of a figure may differ between processors.
    shown, printed = (
        re.sub(r"\d", "0", text.replace(str(tmp_path), "…")) for text in (blocks("text"), printed)
    )
    assert set(shown.splitlines()) <= set(printed.splitlines())
    same, new = (
        json.loads((tmp_path / f"out/{name}-prompts/metrics.json").read_text()) for name in ("same", "new")
    )
    assert same["prompt_alone"]["notable"]
    assert new["baseline"]["macro_f1"] < new["macro_f1"] < same["macro_f1"] - 0.1
    assert "Hungarian" in (tmp_path / "out/explanation/model.html").read_text()

    (tmp_path / "paper.tex").write_text(blocks("latex"))
    finished(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], cwd=tmp_path)
    assert f"{100 * new['macro_f1']:.1f}" in finished(["pdftotext", tmp_path / "paper.pdf", "-"]).stdout
