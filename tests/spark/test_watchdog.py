"""Jobs whose JVM fails while they wait. The job here is `annotate`, with other steps."""

import sys

import psutil
import pytest

from tests.processes import QUICK_JVM, running, wait_for
from tests.spark.test_launch import SPARK_SUBMIT, variables

pytestmark = pytest.mark.integration

JOB = """
import dataclasses, os, sys, time
from nli_spark import cli

def run(settings, cache, runner, out):
    context = runner.spark.sparkContext
    print("started", flush=True)
    if os.environ["STEP"] == "gather":
        context.parallelize(range(60), 60).map(lambda _: os.urandom(20_000_000)).collect()
    time.sleep(600)

cli.JOBS["annotate"] = dataclasses.replace(cli.JOBS["annotate"], run=run)
cli.run_job("annotate")
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    flags = ["--essays", "sample:essays.csv", "--out", tmp_path / "out", "--set", "spark.driver_memory=500m"]
    return [tmp_path / "job.py", *flags, "--set", f"spark.options.spark.driver.extraJavaOptions={QUICK_JVM}"]


@pytest.mark.parametrize(
    "start", [[sys.executable], [SPARK_SUBMIT, "--driver-memory", "500m"]], ids=["python", "submit"]
)
def test_a_full_heap_ends_the_job_with_status_1_and_the_remedy(job, tmp_path, start):
    log = tmp_path / "log"
    with running([*start, *job], log, env=variables(STEP="gather")) as process:
        assert process.wait(300) == 1
    assert "spark.driver_memory" in log.read_text()


def test_a_jvm_that_is_killed_ends_the_job_at_once(job, tmp_path):
    log = tmp_path / "log"
    with running([sys.executable, *job], log, env=variables(STEP="wait")) as process:
        wait_for(lambda: "started" in log.read_text(), process, log)
        [java] = [child for child in psutil.Process(process.pid).children() if child.name() == "java"]
        java.kill()
        assert process.wait(60) == 1
    assert "JVM has died" in log.read_text()
