import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from nli_spark.errors import SettingsError
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import taking_turns
from nli_spark.submit import part_arguments
from tests.invented import invented_essays, saved
from tests.processes import CHECKOUT, QUICK_DRIVER, finished, have_ended, running, wait_for

SUBMIT = CHECKOUT / "submit.sh"


@pytest.fixture
def set_up(tmp_path):
    """Variables under which submit.sh finds itself set up, with the Python of these tests."""
    python = tmp_path / "venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    files = [CHECKOUT / "pyproject.toml", *sorted(CHECKOUT.glob("conf/spark/*"))]
    recipe = b"".join([f"{CHECKOUT}\n".encode(), *map(Path.read_bytes, files)])
    (tmp_path / "venv/recipe").write_bytes(subprocess.check_output(["cksum"], input=recipe))
    return {**os.environ, "NLI_SPARK_VENV": str(tmp_path / "venv"), "PYTHONPATH": str(CHECKOUT)}


def test_sparks_options_are_parted_from_the_flags():
    typed = [
        "--essays",
        "e.csv",
        "--master=spark://head:7077",
        "--conf",
        "a.b=c=d",
        "--queue",
        "q",
        "--out",
        "m",
    ]
    assert part_arguments(typed) == (
        ["--queue", "q"],
        {"spark.master": "spark://head:7077", "a.b": "c=d"},
        ["--essays", "e.csv", "--out", "m"],
    )


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["--conf", "my.toml"], "as --config"),
        (["--master"], "needs a value"),
        (["--deploy-mode=cluster"], "driver"),
    ],
)
def test_a_mistaken_spark_option_is_explained(typed, message):
    with pytest.raises(SettingsError, match=message):
        part_arguments(typed)


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"CXX": "/nowhere/c++"}, "no C++ compiler"), ({"PYTHON": "/nowhere/python"}, "environment.yml")],
)
def test_a_fresh_clone_names_a_missing_program(tmp_path, variables, message):
    for name in "submit.sh", "pyproject.toml":
        shutil.copy(CHECKOUT / name, tmp_path)
    (tmp_path / "tempfile.py").write_text("raise SystemExit('the user file was imported')")
    environment = {**os.environ, "PYTHON": sys.executable, "NLI_SPARK_VENV": "", **variables}
    result = finished([tmp_path / "submit.sh", "setup"], status=2, cwd=tmp_path, env=environment)
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.integration
def test_a_bare_spark_submit_with_no_flags_runs_on_the_sample(tmp_path):
    programs = Path(sys.executable).parent
    activated = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    activated["PATH"] = f"{programs}:{os.environ['PATH']}"
    command = [programs / "spark-submit", CHECKOUT / "jobs/build_background.py"]
    said = finished(command, cwd=tmp_path, env=activated).stdout
    assert "conf/default.toml" in said
    assert len(list((tmp_path / "out/build_background").glob("*.arpa"))) == 4


@pytest.mark.integration
def test_help_mistakes_and_small_jobs_need_neither_spark_nor_java(set_up, tmp_path):
    essays = ["--essays", saved(invented_essays(), tmp_path)]
    predict = ["predict", "--model", "model", *essays, "--out", "scored", "--csv", "scored.csv"]
    (tmp_path / "tokenize.py").write_text("raise SystemExit('the user file was imported')")
    variables = set_up | {"JAVA_HOME": "/nowhere", "PYTHONPROFILEIMPORTTIME": "1"}
    for arguments, status, expected in [
        (["train", "--help"], 0, "--essays"),
        (["train", "--esays", "a.csv"], 2, "--esays"),
        (["train", *essays, "--out", "model", "--set", "sead=1"], 2, "Did you mean seed"),
        (["inspect", *essays], 0, "Gamma"),
        (["train", *essays, "--out", "model"], 0, "model"),
        (["identify", "--model", "model", *essays], 0, "Gamma"),
        (predict, 0, "36"),
        (predict, 0, "36"),
    ]:
        result = finished([SUBMIT, *arguments], status, cwd=tmp_path, env=variables)
        imports = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
        messages = [line for line in result.stderr.splitlines() if not line.startswith("import time:")]
        assert expected in "\n".join([result.stdout, *messages])
        assert imports and [line for line in imports if "pyspark" in line] == [], arguments
    on_spark = [
        SUBMIT,
        "predict",
        "--model",
        "model",
        *essays,
        "--out",
        "other",
        "--set",
        "spark.min_seconds=0",
    ]
    assert "JAVA_HOME is /nowhere" in finished(on_spark, 2, cwd=tmp_path, env=variables).stderr


@pytest.mark.integration
def test_sigterm_ends_a_blocked_job_and_its_jvm(set_up, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    flags = ["--essays", "sample:essays.csv", "--out", out, "--set", "spark.min_seconds=0", *QUICK_DRIVER]
    with taking_turns(Location.parse(out)), running([SUBMIT, "annotate", *flags], log, env=set_up) as job:
        wait_for(lambda: "Waiting for another run" in log.read_text(), job, log)
        started = psutil.Process(job.pid).children(recursive=True)
        assert "java" in [process.name() for process in started]
        job.terminate()
        assert job.wait(60) == -15
        assert have_ended(started)
