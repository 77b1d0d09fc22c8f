"""Jobs on a master and two workers, with all their data in an object store."""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import pandas as pd
import pyarrow.fs
import pytest

from nli_spark.lm.distributed import Sizes
from nli_spark.runtime.storage import Location
from tests.processes import CHECKOUT, LOOPBACK, QUICK_JVM, finished, kill_tree, running, wait_for

pytestmark = pytest.mark.integration


@pytest.fixture
def config(store, tmp_path):
    options = {
        **{f"spark.hadoop.{name}": value for name, value in store.hadoop_options.items()},
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "2",
        "spark.cores.max": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    }
    file = tmp_path / "cluster.toml"
    file.write_text(
        "\n".join(["[spark.options]", *(f'"{key}" = "{value}"' for key, value in options.items())])
    )
    return file


@pytest.fixture
def driver(tmp_path):
    """A folder for all that a driver keeps on its own disk, and the options that put it there."""
    folder = tmp_path / "driver"
    folder.mkdir()
    return folder, {
        "cwd": folder,
        "env": {**os.environ, "TMPDIR": str(folder), "SPARK_LOCAL_DIRS": str(folder)},
    }


def test_train_and_predict(cluster, store, config, driver, run, tmp_path):
    folder, on_driver = driver
    home, common = f"s3a://{store.bucket}/jobs", ["--master", cluster.master, "--config", config]
    for name in ("essays.csv", "new-essays.csv", "background.txt", "treebank.conllu"):
        source = Location.parse(f"sample:{name}").uri
        pyarrow.fs.copy_files(source, f"{store.bucket}/jobs/{name}", destination_filesystem=store.client)

    inputs = {"--essays": "essays.csv", "--background": "background.txt", "--treebank": "treebank.conllu"}
    flags = [word for flag, name in inputs.items() for word in (flag, f"{home}/{name}")]
    train = ["train", "--system", "cross-entropy", *flags, "--out", f"{home}/model"]
    finished([CHECKOUT / "submit.sh", *train, *common], **on_driver)
    assert all(any(worker.glob("work/*/*/nli-spark-environment/nli_spark")) for worker in cluster.workers)

    shutil.rmtree(folder)
    folder.mkdir()
    store.client.delete_dir(f"{store.bucket}/jobs/nli-spark-work")
    predict = ["predict", "--model", f"{home}/model", "--essays", f"{home}/new-essays.csv"]
    outputs = ["--out", f"{home}/scored", "--csv", f"{home}/scored.csv"]
    finished([Path(sys.executable).with_name("nli-spark"), *predict, *outputs, *common], **on_driver)

    # The same model, moved to the local disk and run in local mode, says the same.
    (tmp_path / "model").mkdir()
    pyarrow.fs.copy_files(
        f"{store.bucket}/jobs/model", str(tmp_path / "model"), source_filesystem=store.client
    )
    run(
        "predict",
        "--model",
        tmp_path / "model",
        "--essays",
        "sample:new-essays.csv",
        "--out",
        tmp_path / "local",
    )
    local = pd.read_parquet(tmp_path / "local/predictions")
    remote = pd.read_parquet(f"{store.bucket}/jobs/scored/predictions", filesystem=store.client)
    assert len(remote) == 6
    compared = ["id", "predicted", "probability", "model"]
    pd.testing.assert_frame_equal(remote[compared], local[compared])
    with store.client.open_input_stream(f"{store.bucket}/jobs/scored/summary.json") as summary:
        assert json.load(summary)["counts"]["scored"] == 6
    with store.client.open_input_file(f"{store.bucket}/jobs/scored.csv") as exported:
        assert pd.read_csv(exported)["predicted"].tolist() == local["predicted"].tolist()


def test_killing_a_worker_during_a_build_gives_the_same_model(cluster, store, config, driver, run, tmp_path):
    folder, on_driver = driver
    chance, words = random.Random(0), [f"w{rank}" for rank in range(60)]
    weights = [1 / rank for rank in range(1, 61)]
    # Too much to be estimated on the driver.
    lines = (" ".join(chance.choices(words, weights, k=20)) + "\n" for _ in range(Sizes().in_process // 20))
    (tmp_path / "text.txt").write_text("".join(lines))
    pyarrow.fs.copy_files(
        str(tmp_path / "text.txt"), f"{store.bucket}/lm/text.txt", destination_filesystem=store.client
    )
    home = f"s3a://{store.bucket}/lm"
    # The other way to equip executors: they have an environment of their own.
    installed = ["--set", "spark.ship_environment=false", "--conf", f"spark.pyspark.python={sys.executable}"]
    flags = ["--text", f"{home}/text.txt", "--order", 3, "--out", f"{home}/model.arpa", "--config", config]
    command = [CHECKOUT / "submit.sh", "build_lm", *flags, "--master", cluster.master, *installed]

    def shuffle_files():
        return {
            file: worker
            for worker in cluster.workers
            for file in worker.glob("spark-*/*/blockmgr-*/*/*.data")
        }

    earlier, log = shuffle_files(), tmp_path / "log"
    with running(command, log, **on_driver) as build:
        written = wait_for(lambda: shuffle_files().keys() - earlier.keys(), build, log)
        victim = next(worker for worker in cluster.workers if worker in min(written).parents)
        kill_tree(cluster.workers[victim])
        shutil.rmtree(victim)
        assert build.wait(1500) == 0, log.read_text()
    assert "Lost executor" in next(folder.glob("nli-spark-build_lm-*.log")).read_text()

    run("build_lm", "--text", tmp_path / "text.txt", "--order", 3, "--out", tmp_path / "undisturbed.arpa")
    with store.client.open_input_file(f"{store.bucket}/lm/model.arpa") as model:
        assert sorted(model.read().splitlines()) == sorted(
            (tmp_path / "undisturbed.arpa").read_bytes().splitlines()
        )
