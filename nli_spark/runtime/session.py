"""The Spark session of a job."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from nli_spark.runtime.errors import SetupError
from nli_spark.runtime.settings import SparkSettings

LOOPBACK = "127.0.0.1"
_LOG_CONFIGURATION = Path(__file__).with_name("log4j2.properties")
_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.maxResultSize": "0",
}
_LOCAL_DEFAULTS = {
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.host": LOOPBACK,
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}


def start_session(name: str, settings: SparkSettings, log_file: Path) -> SparkSession:
    """Start Spark. Options given to spark-submit win over the settings, and those over our defaults."""
    wanted = {**_DEFAULTS, **settings.options}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        _launch_jvm(settings, wanted)
    SparkContext._ensure_initialized()
    _send_log_to(log_file)
    conf = SparkConf().setAppName(f"nli-spark {name}")
    conf.setIfMissing("spark.master", settings.master or "local[*]")
    if str(conf.get("spark.master")).startswith("local"):
        wanted = {**_LOCAL_DEFAULTS, **wanted}
        os.environ["PYSPARK_PYTHON"] = sys.executable
    for key, value in wanted.items():
        conf.setIfMissing(key, value)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _launch_jvm(settings: SparkSettings, options: dict[str, str]) -> None:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise SetupError("Spark needs Java, and none was found. Install Java 17, or set JAVA_HOME.")
    conf = SparkConf(loadDefaults=False).set("spark.driver.memory", settings.driver_memory)
    conf.set("spark.driver.defaultJavaOptions", f"-Dlog4j2.configurationFile={_LOG_CONFIGURATION.as_uri()}")
    if settings.master:
        conf.setMaster(settings.master)
    if (settings.master or "local").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", LOOPBACK)
    SparkContext._ensure_initialized(conf=conf.setAll(list(options.items())))


def _send_log_to(log_file: Path) -> None:
    jvm: Any = SparkContext._jvm
    jvm.java.lang.System.setProperty("nli.log", str(log_file))
    jvm.org.apache.logging.log4j.core.config.Configurator.reconfigure(
        jvm.java.net.URI(_LOG_CONFIGURATION.as_uri())
    )
