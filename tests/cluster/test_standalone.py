"""Jobs on a master and two workers, with all their data in an object store."""

import json
import os
import random
import shutil
import sys

import pandas as pd
import pyarrow.fs
import pytest

from nli_spark.lm.estimation import SMALLEST_SHARD
from nli_spark.storage.location import Location
from tests.processes import LOOPBACK, QUICK_JVM, finished, kill_tree, running, wait_for

pytestmark = pytest.mark.integration

SUBMIT = [sys.executable, "-m", "nli_spark.submit"]  # what submit.sh runs, in this environment


@pytest.fixture
def events(tmp_path):
    (tmp_path / "events").mkdir()
    return tmp_path / "events"


def executors_that_ran_python(events):
    """For each application in turn, the executors that finished a task with one of our Arrow functions."""
    found = []
    for log in sorted(events.glob("app-*")):
        lines = map(json.loads, log.read_text().splitlines())
        tasks = [event["Task Info"] for event in lines if event["Event"] == "SparkListenerTaskEnd"]
        found.append(
            {
                task["Executor ID"]
                for task in tasks
                if any(count["Name"] == "data returned from Python workers" for count in task["Accumulables"])
            }
        )
    return found


@pytest.fixture
def config(store, events, tmp_path):
    options = {
        **{
            f"spark.hadoop.{name}": value
            for name, value in store.hadoop_options.items()
            if not name.endswith(".key")
        },
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "2",
        "spark.cores.max": "2",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    }
    file = tmp_path / "cluster.toml"
    file.write_text(
        "[spark]\nmin_seconds = 0\n[spark.options]\n"
        + "".join(f'"{key}" = "{value}"\n' for key, value in options.items())
    )
    return file


@pytest.fixture
def driver(store, tmp_path):
    """A folder for all that a driver keeps on its disk. Its keys are stored as `aws configure` does it."""
    folder, keys = tmp_path / "driver", tmp_path / "credentials"
    folder.mkdir()
    access, secret = (store.hadoop_options[f"fs.s3a.{kind}.key"] for kind in ("access", "secret"))
    keys.write_text(f"[default]\naws_access_key_id = {access}\naws_secret_access_key = {secret}\n")
    variables = {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": str(keys),
        "TMPDIR": str(folder),
        "SPARK_LOCAL_DIRS": str(folder),
    }
    return folder, {"cwd": folder, "env": variables}


@pytest.mark.spark_nlp
def test_train_and_predict(cluster, store, config, events, driver, run, tmp_path):
    folder, on_driver = driver
    home, common = f"s3a://{store.bucket}/jobs", ["--master", cluster.master, "--config", config]
    for name in ("essays.csv", "new-essays.csv", "background.txt", "treebank.conllu"):
        source = Location.parse(f"sample:{name}").uri
        pyarrow.fs.copy_files(source, f"{store.bucket}/jobs/{name}", destination_filesystem=store.client)

    inputs = {"--essays": "essays.csv", "--background": "background.txt", "--treebank": "treebank.conllu"}
    flags = [word for flag, name in inputs.items() for word in (flag, f"{home}/{name}")]
    train = ["train", "--system", "cross-entropy", *flags, "--out", f"{home}/model"]
    finished([*SUBMIT, *train, *common], **on_driver)
    assert all(any(worker.glob("work/*/*/nli-spark-environment/nli_spark")) for worker in cluster.workers)

    shutil.rmtree(folder)
    folder.mkdir()
    store.client.delete_dir(f"{store.bucket}/jobs/nli-spark-work")
    predict = ["predict", "--model", f"{home}/model", "--essays", f"{home}/new-essays.csv"]
    outputs = ["--out", f"{home}/scored", "--csv", f"{home}/scored.csv"]
    finished([sys.executable, "-m", "nli_spark", *predict, *outputs, *common], **on_driver)
    of_train, of_predict = executors_that_ran_python(events)
    assert of_train and of_predict and of_train | of_predict <= {"0", "1"}
    # Training has tagged with Spark NLP on the executors. Scoring needs no jar.
    with_jar = {
        jar.parents[1].name for worker in cluster.workers for jar in worker.glob("work/*/*/*nlp*.jar")
    }
    assert len(with_jar) == 1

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
    lines = (" ".join(chance.choices(words, weights, k=20)) + "\n" for _ in range(4 * SMALLEST_SHARD // 20))
    (tmp_path / "text.txt").write_text("".join(lines))
    pyarrow.fs.copy_files(
        str(tmp_path / "text.txt"), f"{store.bucket}/lm/text.txt", destination_filesystem=store.client
    )
    home = f"s3a://{store.bucket}/lm"
    # The other way to equip executors: they have an environment of their own.
    installed = ["--set", "spark.ship_environment=false", "--conf", f"spark.pyspark.python={sys.executable}"]
    flags = ["--text", f"{home}/text.txt", "--order", 3, "--out", f"{home}/model.arpa", "--config", config]
    command = [*SUBMIT, "build_lm", *flags, "--master", cluster.master, *installed]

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
