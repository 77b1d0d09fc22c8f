"""A new session's properties: spark-submit's options win over the settings, and those over our defaults."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pyspark
from pyspark import SparkConf
from pyspark.sql import SparkSession

from nli_spark.progress import progress
from nli_spark.settings import Settings, SparkSettings
from nli_spark.spark import jvm
from nli_spark.spark.aws_profile import profile_keys
from nli_spark.spark.environment import INTERPRETER, pack_environment
from nli_spark.spark.jars import require_connector
from nli_spark.spark.launch import LOG_CONFIGURATION, LOOPBACK, is_local, launch, private_folders
from nli_spark.spark.submitted import is_submitted
from nli_spark.spark.versions import check_java
from nli_spark.storage.location import PACKAGE_FOLDER, Location
from nli_spark.storage.scratch import scratch_folder

_LOCAL_TASK_ATTEMPTS = 3
_ENVIRONMENT_FOLDER = "nli-spark-environment"
_DEFAULTS = {
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.maxResultSize": "0",
    "spark.hadoop.fs.permissions.umask-mode": "077",
    # Else a tokenize.py in the folder that a job is run from hides Python's own from the workers.
    "spark.executorEnv.PYTHONSAFEPATH": "1",
    # By default glibc returns each large array to the system, and a worker faults its pages in again.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_LOCAL_DEFAULTS = {
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.host": LOOPBACK,
    "spark.ui.enabled": "false",
    # Else a task that is out of memory ends the JVM, and spark-submit with a status of Spark's own.
    "spark.executor.killOnFatalError.depth": "0",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}


def new_session(name: str, settings: Settings, log_file: Path) -> SparkSession:
    with suppress(OSError):
        Location(str(log_file.parent)).make_private_folder()
    if not (jvm.is_running() or is_submitted()):
        launch(settings, log_file)
    java = jvm.connect()
    java.java.lang.System.setProperty("nli.log", str(log_file))
    java.org.apache.logging.log4j.core.config.Configurator.reconfigure(
        java.java.net.URI(LOG_CONFIGURATION.as_uri())
    )
    check_java(pyspark.__version__, jvm.java_version())
    conf = SparkConf().setAppName(f"nli-spark {name}")
    configure(conf, settings.spark)
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    if "s3a://" in settings.model_dump_json():
        _prepare_for_s3(spark)
    return spark


def configure(conf: SparkConf, settings: SparkSettings) -> None:
    conf.setIfMissing("spark.master", settings.master or "local[*]")
    master = str(conf.get("spark.master"))
    for key, value in {
        **_DEFAULTS,
        **(_LOCAL_DEFAULTS if is_local(master) else {}),
        **settings.options,
    }.items():
        conf.setIfMissing(key, value)
    # Of all executors, only those on Kubernetes take their local folders from this property.
    if not master.startswith("k8s"):
        parents = conf.get("spark.local.dir")
        conf.set("spark.local.dir", private_folders(parents) if parents else str(scratch_folder()))
    # Executors that get the package later than their start, as through --py-files, keep Spark's own daemon.
    if is_local(master) or settings.ship_environment:
        conf.setIfMissing("spark.python.daemon.module", "nli_spark.spark.worker_daemon")
    if is_local(master):
        _run_here(conf)
    else:
        _equip_executors(conf, settings)


def _run_here(conf: SparkConf) -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    if not PACKAGE_FOLDER.parent.name.endswith("-packages"):
        _append(conf, "spark.executorEnv.PYTHONPATH", str(PACKAGE_FOLDER.parent), ":")
    # The S3 connector keeps an upload here until it is sent.
    conf.setIfMissing("spark.hadoop.fs.s3a.buffer.dir", str(scratch_folder() / "s3a"))
    # Local Spark tries a task once unless its URL says more, so one killed worker would end a job.
    threads = str(conf.get("spark.master")).removeprefix("local").strip("[]") or "1"
    if "," not in threads:
        conf.setMaster(f"local[{threads},{_LOCAL_TASK_ATTEMPTS}]")


def _equip_executors(conf: SparkConf, settings: SparkSettings) -> None:
    os.environ["PYSPARK_PYTHON"] = (
        conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON") or INTERPRETER
    )
    if not settings.ship_environment:
        return
    archive = scratch_folder() / f"{_ENVIRONMENT_FOLDER}.tar"
    with progress("Packing the Python environment for the executors"):
        pack_environment(archive)
    archives = "spark.yarn.dist.archives" if conf.get("spark.master") == "yarn" else "spark.archives"
    _append(conf, archives, f"{archive.as_uri()}#{_ENVIRONMENT_FOLDER}", ",")
    _append(conf, "spark.executorEnv.PYTHONPATH", _ENVIRONMENT_FOLDER, ":")


def _append(conf: SparkConf, key: str, value: str, separator: str) -> None:
    conf.set(key, separator.join(filter(None, [conf.get(key), value])))


def _prepare_for_s3(spark: SparkSession) -> None:
    # Under a bare spark-submit the connector is not there yet, and a reader may need it before we do.
    require_connector(spark, "s3a://")
    if not jvm.hadoop_configuration(spark).get("fs.s3a.access.key"):
        for key, value in profile_keys().items():
            jvm.set_hadoop_property(spark, key, value)
