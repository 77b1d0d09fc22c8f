"""The package away from its checkout. It borrows this environment's dependencies, which are slow to build."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.processes import CHECKOUT, finished

pytestmark = pytest.mark.integration


def installed(source, folder):
    """A new environment's folder of packages."""
    venv.create(folder, symlinks=True)
    finished([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", source])
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return packages


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    finished([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT])
    return installed(next(folder.glob("*.whl")), folder / "environment")


def test_the_demo_runs_from_a_wheel(from_wheel, tmp_path):
    programs = from_wheel.parents[2] / "bin"
    where = finished([programs / "python", "-c", "import nli_spark; print(nli_spark.__file__)"], cwd=tmp_path)
    assert where.stdout.startswith(str(from_wheel))
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "PYTHON"))}
    said = finished([programs / "nli-spark", "demo"], cwd=tmp_path, env=bare).stdout
    assert "model-written" in said
    assert json.loads((tmp_path / "out/demo/evaluation/metrics.json").read_text())["accuracy"] > 0.5
    assert json.loads((tmp_path / "out/demo/scored/summary.json").read_text())["counts"]["scored"] == 6


def test_a_git_url_installs_every_file_of_the_package(tmp_path):
    packages = installed(f"git+{CHECKOUT.as_uri()}", tmp_path)
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "nli_spark", "conf"]
    committed = subprocess.check_output(listing, cwd=CHECKOUT, text=True).splitlines()
    assert "conf/default.toml" in committed
    homes = {"nli_spark": packages, "conf": packages / "nli_spark"}
    assert [name for name in committed if not (homes[name.partition("/")[0]] / name).exists()] == []
    assert "demo" in finished([tmp_path / "bin/nli-spark", "--help"], cwd=tmp_path).stdout
