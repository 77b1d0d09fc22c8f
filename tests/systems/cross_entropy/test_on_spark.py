"""On Spark, the first paper's system is a pipeline of tasks. The evidence is Spark's own event log."""

import json
import sys
from collections import Counter

import numpy as np
import pytest

from tests.processes import CHECKOUT, QUICK_DRIVER, finished

pytestmark = [pytest.mark.integration, pytest.mark.spark_nlp]

CORES = 9  # more than there are families, splits or L1s
TRAINING = [
    *("--system", "cross-entropy", "--set", "cross_entropy.families=tokens:2,tags:2"),
    *("--essays", "sample:essays.csv", "--background", "sample:background.txt"),
    *("--tagger", CHECKOUT / "tests/fixtures/format-1/annotated/_annotator/tagger"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("on-spark")
    (folder / "events").mkdir()
    log = {
        "enabled": "true",
        "dir": (folder / "events").as_uri(),
        "compress": "false",
        "rolling.enabled": "false",
    }
    options = [
        part
        for name, value in log.items()
        for part in ("--set", f"spark.options.spark.eventLog.{name}={value}")
    ]
    flags = ["--master", f"local[{CORES}]", *QUICK_DRIVER, *options, "--work", folder / "work"]
    finished(
        [sys.executable, "-m", "nli_spark", "train", *TRAINING, *flags, "--out", folder / "model"],
        cwd=CHECKOUT,
    )
    return folder


@pytest.fixture(scope="module")
def events(folder):
    [log] = (folder / "events").glob("[!.]*")
    return [json.loads(line) for line in log.read_text().splitlines()]


def tasks_by_stage(events, step):
    """How many tasks succeeded in each stage of the jobs that are described as this step."""
    jobs = [event for event in events if event["Event"] == "SparkListenerJobStart"]
    own = [job for job in jobs if step in job["Properties"].get("spark.job.description", "")]
    stages = {stage for job in own for stage in job["Stage IDs"]}
    ends = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
    return Counter(
        end["Stage ID"]
        for end in ends
        if end["Stage ID"] in stages and end["Task End Reason"]["Reason"] == "Success"
    )


def plans(events, step):
    queries = [event for event in events if event["Event"].endswith("SQLExecutionStart")]
    return [query["physicalPlanDescription"] for query in queries if step in query["description"]]


@pytest.mark.parametrize("step", ["Annotating the essays", "Annotating the background"])
def test_spark_nlp_tags_in_tasks_that_write_parquet(events, step):
    [plan] = [plan for plan in plans(events, step) if "spark_nlp_tags" in plan]
    assert "InsertIntoHadoopFsRelationCommand" in plan and "Parquet" in plan
    assert tasks_by_stage(events, step)


@pytest.mark.parametrize("step", ["Building the L1 models", "Building the background models"])
def test_tasks_count_the_ngrams_of_the_arpa_files(events, folder, step):
    assert tasks_by_stage(events, step)
    assert (folder / "model/classifier/tags_2/background.arpa").read_text().startswith("\\data\\")


def test_a_udf_scores_with_kenlm(events):
    assert any("InArrow" in plan for plan in plans(events, "Scoring against the background"))
    assert tasks_by_stage(events, "Scoring against the background")


def test_leave_one_out_has_a_task_for_each_core(events):
    assert max(tasks_by_stage(events, "Scoring by leave-one-out").values()) == CORES


def test_the_driver_fits_the_svm_that_one_process_fits(events, folder, run, tmp_path):
    assert not tasks_by_stage(events, "Training the SVM")
    run("train", *TRAINING, "--out", tmp_path / "model")
    on_spark, alone = (np.load(place / "model/classifier/svm.npz") for place in (folder, tmp_path))
    assert on_spark["weights"] == pytest.approx(alone["weights"], abs=1e-4)
