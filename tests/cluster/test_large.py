"""The sharded solver on a master and two workers, which share nothing but an object store.

With NLI_SPARK_CLUSTER_ESSAYS naming a Parquet table of labelled essays, it trains on that.
"""

# ruff: noqa: F811  (the fixtures of test_standalone are imported, and then named as arguments)

import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow.fs
import pytest

from nli_spark import NliClassifier
from tests.cluster.test_standalone import config, driver, events  # noqa: F401
from tests.invented import invented_essays
from tests.processes import kill_tree, running, wait_for

pytestmark = pytest.mark.integration


def essays_and_new_texts():
    if path := os.environ.get("NLI_SPARK_CLUSTER_ESSAYS"):
        essays = pd.read_parquet(path)
        # The models are compared with each other, on pieces of training texts too short to be sure of.
        return essays, [text[: len(text) // 10] for text in essays["text"].sample(1000, random_state=0)]
    new = invented_essays(20, seed=1, favoured_share=0.05)
    return invented_essays(400, favoured_share=0.1), new["text"].tolist()


def test_losing_a_worker_during_the_passes_gives_the_model_of_one_process(
    cluster,
    store,
    config,
    driver,
    events,
    run,
    tmp_path,
):
    folder, on_driver = driver
    essays, texts = essays_and_new_texts()
    essays.to_parquet(tmp_path / "essays.parquet")
    pyarrow.fs.copy_files(
        str(tmp_path / "essays.parquet"),
        f"{store.bucket}/large/essays.parquet",
        destination_filesystem=store.client,
    )
    home, large = f"s3a://{store.bucket}/large", ["--set", "ensemble.large_words=0"]
    installed = ["--set", "spark.ship_environment=false", "--conf", f"spark.pyspark.python={sys.executable}"]
    flags = ["--essays", f"{home}/essays.parquet", "--out", f"{home}/model", "--config", config, *large]
    command = [
        sys.executable,
        "-m",
        "nli_spark.submit",
        "train",
        *flags,
        "--master",
        cluster.master,
        *installed,
    ]

    def workers_with_shards():
        return [worker for worker in cluster.workers if any(worker.glob("spark-*/*/blockmgr-*/*/rdd_*"))]

    log = tmp_path / "log"
    with running(command, log, **on_driver) as train:
        victim, *_ = wait_for(workers_with_shards, train, log, 1500)
        kill_tree(cluster.workers[victim])
        shutil.rmtree(victim)
        assert train.wait(1500) == 0, log.read_text()
    assert "Lost executor" in next(folder.glob("nli-spark-train-*.log")).read_text()

    (tmp_path / "remote").mkdir()
    pyarrow.fs.copy_files(
        f"{store.bucket}/large/model", str(tmp_path / "remote"), source_filesystem=store.client
    )
    run("train", "--essays", tmp_path / "essays.parquet", *large, "--out", tmp_path / "local")
    remote, local = (NliClassifier.load(tmp_path / name).predict_proba(texts) for name in ("remote", "local"))
    np.testing.assert_allclose(remote, local, atol=1e-4)
    assert local.max(axis=1).std() > 0.05

    [event_log] = events.glob("app-*")
    jobs = [
        json.loads(line) for line in event_log.read_text().splitlines() if "SparkListenerJobStart" in line
    ]
    assert any("Fitting word n-grams" in job["Properties"].get("spark.job.description", "") for job in jobs)
