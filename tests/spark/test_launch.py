"""Jobs in processes of their own, in the surroundings that cron and shared machines give them."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pyspark
import pytest

from nli_spark.storage.location import Location
from nli_spark.storage.outputs import taking_turns
from tests.processes import CHECKOUT, QUICK_JVM, finished, have_ended, running, wait_for

pytestmark = pytest.mark.integration

SECRET = "a-key-that-must-not-show"
SPARK_SUBMIT = Path(pyspark.__file__).parent / "bin/spark-submit"


def variables(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "PYSPARK"))}
    return {**kept, "PYSPARK_PYTHON": sys.executable, **more}


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"LANG": "xx_XX.UTF-8"}])
def test_a_job_on_spark_in_a_bare_locale_among_the_users_files(tmp_path, locale):
    """With a tokenize.py beside it, an awkward output path, and a key in its settings."""
    folder, temporary, log = tmp_path / "own", tmp_path / "temporary", tmp_path / "log"
    for made in folder, temporary:
        made.mkdir()
    (folder / "tokenize.py").write_text("raise SystemExit('the user file was imported')")
    (folder / "my.toml").write_text(f'[spark.options]\n"spark.hadoop.fs.azure.account.key.a" = "{SECRET}"')
    flags = ["--essays", "sample:essays.csv", "--out", "Prüfung 12:30 [a]/tokens", "--config", "my.toml"]
    on_spark = ["--set", "spark.min_seconds=0", "--driver-java-options", QUICK_JVM, "--driver-memory", "1g"]
    command = [sys.executable, "-P", "-m", "nli_spark.submit", "annotate", *flags, *on_spark]
    command_lines, scratch = set(), set()
    with running(command, log, cwd=folder, env=variables(TMPDIR=str(temporary), **locale)) as job:

        def has_ended():
            with suppress(psutil.Error):
                children = psutil.Process(job.pid).children(recursive=True)
                command_lines.update(" ".join(child.cmdline()) for child in children)
            scratch.update(path.parent.name[:17] for path in temporary.glob("**/blockmgr-*"))
            return job.poll() is not None

        with suppress(AssertionError):
            wait_for(has_ended, job, log)
    assert job.returncode == 0, log.read_text()
    assert sorted(path.name for path in folder.iterdir()) == ["Prüfung 12:30 [a]", "my.toml", "tokenize.py"]
    assert len(pd.read_parquet(folder / "Prüfung 12:30 [a]/tokens")) == 72
    assert any("SparkSubmit" in line and "-Xmx1g" in line for line in command_lines)
    logs = [file.read_text() for file in [log, *folder.rglob("*.log")]]
    assert [text for text in [*command_lines, *logs] if SECRET in text] == []
    assert scratch == {"nli-spark-scratch"}


def test_spark_starts_where_python_itself_is_held_to_ascii(tmp_path):
    (tmp_path / "text.txt").write_text("Zoë sings.", encoding="utf-8")
    flags = ["--background", "text.txt", "--tagger", "none", "--out", "out"]
    held = variables(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    finished([sys.executable, "-m", "nli_spark", "build_background", *flags], cwd=tmp_path, env=held)
    [model] = tmp_path.glob("out/tokens*.arpa")
    assert "zoë sings ." in model.read_text("utf-8")


def test_a_driver_that_waits_for_a_lock_ends_with_its_spark_submit(tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    command = [SPARK_SUBMIT, CHECKOUT / "jobs/inspect.py", "--essays", "sample:essays.csv", "--out", out]
    with taking_turns(Location.parse(out)), running(command, log, env=variables()) as submit:
        wait_for(lambda: "Waiting for another run" in log.read_text(), submit, log)
        # The launcher script's subshell can remain as a second, dead child of the JVM.
        [driver] = [child for child in psutil.Process(submit.pid).children() if "python" in child.name()]
        submit.terminate()
        submit.wait(60)
        assert have_ended([driver])


def test_a_spark_submit_that_has_garbled_a_path_is_refused(tmp_path):
    command = [
        SPARK_SUBMIT,
        CHECKOUT / "jobs/inspect.py",
        "--essays",
        "sample:essays.csv",
        "--out",
        "Prüfung",
    ]
    # An empty folder of settings, as a Spark that submit.sh has not set up has.
    bare = variables(LC_ALL="C", SPARK_CONF_DIR=str(tmp_path))
    assert "LC_ALL=C.UTF-8" in finished(command, status=2, cwd=tmp_path, env=bare).stdout
    assert list(tmp_path.iterdir()) == []
    finished(command, cwd=tmp_path, env=bare | {"SPARK_CONF_DIR": str(CHECKOUT / "conf/spark")})
    assert json.loads((tmp_path / "Prüfung/_manifest.json").read_text())["files"]


def test_a_master_after_the_script_of_a_bare_spark_submit_is_not_ignored(tmp_path):
    flags = ["--essays", "sample:essays.csv", "--out", "out", "--master", "no-such-master"]
    command = [SPARK_SUBMIT, CHECKOUT / "jobs/annotate.py", *flags]
    assert "no-such-master" in finished(command, status=1, cwd=tmp_path, env=variables()).stdout
