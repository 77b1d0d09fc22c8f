"""A new session's properties: spark-submit's options win over the settings, and those over our defaults."""

import configparser
import importlib.metadata
import io
import os
import sys
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyspark
from pyspark import SparkConf
from pyspark.sql import SparkSession

from nli_spark.errors import SettingsError
from nli_spark.progress import progress
from nli_spark.settings import Settings, SparkSettings
from nli_spark.spark import jvm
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
# Compiled packages fit one minor version, so the executors need an interpreter of this name.
INTERPRETER = f"python{sys.version_info.major}.{sys.version_info.minor}"
# Spark brings the first two. Our own files are taken from where they run, which may be a checkout.
_LEFT_OUT = {"pyspark", "py4j", "nli-spark", "pip", "mypy", "ruff"}
# PYTHONPATH alone does not run a folder's .pth files, and setuptools supplies distutils through one.
_SITE_HOOK = b"import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"
_PROPERTY_OF_ENTRY = {
    "aws_access_key_id": "fs.s3a.access.key",
    "aws_secret_access_key": "fs.s3a.secret.key",
    "aws_session_token": "fs.s3a.session.token",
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
    defaults = _DEFAULTS | _LOCAL_DEFAULTS if is_local(master) else _DEFAULTS
    for key, value in (defaults | settings.options).items():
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


def pack_environment(target: Path) -> None:
    """Write the driver's packages as a tar file for PYTHONPATH. Compressing costs more than it saves."""
    with tarfile.open(target, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for name, path in dict(_package_files()).items():
            archive.add(path, name)
        hook = tarfile.TarInfo("sitecustomize.py")
        hook.size = len(_SITE_HOOK)
        archive.addfile(hook, io.BytesIO(_SITE_HOOK))


def _package_files() -> Iterator[tuple[str, Path]]:
    # In reverse, so that of two files of one name the one that Python imports comes last.
    for distribution in reversed(list(importlib.metadata.distributions())):
        if distribution.name in _LEFT_OUT:
            continue
        for file in distribution.files or ():
            path = Path(file.locate())
            if file.parts[0] != ".." and not file.is_absolute() and path.is_file():
                yield file.as_posix(), path
    for path in PACKAGE_FOLDER.rglob("*"):
        if path.is_file():
            yield path.relative_to(PACKAGE_FOLDER.parent).as_posix(), path


def profile_keys() -> dict[str, str]:
    """The keys that `aws configure` has stored, which Hadoop does not read. Keys in the environment win."""
    if "AWS_ACCESS_KEY_ID" in os.environ:
        return {}
    file = Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")).expanduser()
    profiles = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        profiles.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's message quotes the line, and so a key.
        raise SettingsError(f"{file} cannot be read. Write it again with `aws configure`.") from None
    profile = os.environ.get("AWS_PROFILE", "default")
    entries = dict(profiles[profile]) if profile in profiles else {}
    return {name: entries[entry] for entry, name in _PROPERTY_OF_ENTRY.items() if entry in entries}
