"""Models across the two major Sparks, and on Spark Connect. The other side is this file, run as a script."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
from pyspark.ml import Pipeline
from pyspark.sql import SparkSession

import nli_spark
from nli_spark.settings import Settings, SparkSettings
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from tests.processes import CHECKOUT, LOOPBACK, QUICK_JVM, finished, free_ports, running, wait_for

SYSTEMS = ("cross-entropy", "ensemble", "stacked", "tfidf")
TEXTS = pd.read_csv(Location.parse("sample:new-essays.csv").uri)["text"].tolist()
STORED = CHECKOUT / "tests/fixtures/format-1"
AS_SCRIPT = ["-m", "tests.test_other_sparks"]


def train_all(spark, folder):
    for system in SYSTEMS:
        settings = {"system": system, "annotate.tagger": "none", "spark.min_seconds": 0}
        nli_spark.train(spark, "sample:essays.csv", folder / system, settings=settings)


def probabilities(spark, model_folder):
    texts = spark.createDataFrame(list(enumerate(TEXTS)), "row long, text string")
    pipeline = Pipeline(stages=[nli_spark.load(spark, model_folder)]).fit(texts)
    return [
        row.probabilities
        for row in sorted(pipeline.transform(texts).select("row", "probabilities").collect())
    ]


def assert_same(found, expected):
    assert len(found) == len(TEXTS)
    for own, other in zip(found, expected, strict=True):
        assert own == pytest.approx(other, abs=1e-6)


@pytest.mark.integration
def test_a_model_trained_on_either_spark_scores_the_same_on_the_other(spark, tmp_path):
    if not (python := os.environ.get("NLI_SPARK_OTHER_PYTHON")):
        pytest.skip("NLI_SPARK_OTHER_PYTHON does not name a Python that has the other major Spark")
    train_all(spark, tmp_path / "here")
    java = {"JAVA_HOME": home} if (home := os.environ.get("NLI_SPARK_OTHER_JAVA_HOME")) else {}
    finished([python, *AS_SCRIPT, "train_and_score", tmp_path], cwd=CHECKOUT, env=os.environ | java)
    theirs = json.loads((tmp_path / "scores.json").read_text())
    assert theirs.pop("version")[0] != spark.version[0]
    assert len(theirs) == 2 * len(SYSTEMS)
    for model, expected in theirs.items():
        assert_same(probabilities(spark, tmp_path / model), expected)


def train_and_score(folder):
    spark, folder = quick_session({"spark.sql.shuffle.partitions": "1"}), Path(folder)
    train_all(spark, folder / "there")
    models = [f"{side}/{system}" for side in ("here", "there") for system in SYSTEMS]
    scores = {model: probabilities(spark, folder / model) for model in models}
    (folder / "scores.json").write_text(json.dumps({"version": spark.version, **scores}))


@pytest.mark.spark4
@pytest.mark.integration
def test_spark_connect_scores_and_names_what_it_cannot_do(spark, tmp_path):
    nli_spark.train(spark, "sample:essays.csv", tmp_path / "large", settings={"system": "cross-entropy"})
    shutil.copytree(STORED / "ensemble", tmp_path / "model")
    (port,), log = free_ports(1), tmp_path / "log"
    with running([sys.executable, *AS_SCRIPT, "serve_connect", port], log, cwd=CHECKOUT) as server:
        wait_for(lambda: "serving" in log.read_text(), server, log)
        finished([sys.executable, *AS_SCRIPT, "use_connect", port, tmp_path], cwd=CHECKOUT)
    assert_same(json.loads((tmp_path / "scores.json").read_text()), probabilities(spark, tmp_path / "model"))


def serve_connect(port):
    address = {"spark.connect.grpc.binding.address": LOOPBACK, "spark.connect.grpc.binding.port": port}
    limit = {"spark.connect.grpc.maxInboundMessageSize": "1m"}
    quick_session({"spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin", **address, **limit})
    print("serving", flush=True)
    signal.pause()


def use_connect(port, folder):
    spark, folder = SparkSession.builder.remote(f"sc://{LOOPBACK}:{port}").getOrCreate(), Path(folder)
    (folder / "scores.json").write_text(json.dumps(probabilities(spark, folder / "model")))
    for step, call in [
        ("Training", lambda: nli_spark.train(spark, "sample:essays.csv", folder / "other")),
        ("Reaching hdfs:///model", lambda: nli_spark.load(spark, "hdfs:///model")),
    ]:
        with pytest.raises(nli_spark.NliSparkError, match=f"{step}.* needs a classic Spark session"):
            call()
    assert len(probabilities(spark, STORED / "cross-entropy")) == len(TEXTS)
    with pytest.raises(nli_spark.NliSparkError, match=r"Spark Connect server at most 1\.0 MB"):
        probabilities(spark, folder / "large")


def quick_session(options):
    options = {"spark.driver.extraJavaOptions": QUICK_JVM, **options}
    settings = Settings(spark=SparkSettings(driver_memory="2g", options=options))
    return LazySession("other", settings, Path(os.devnull))()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
