"""Starting Spark: first the JVM, through spark-submit, unless that has started us, and then a session.

spark-submit's options win over the settings, and those over our defaults.
"""

import argparse
import configparser
import importlib.metadata
import io
import locale
import os
import re
import shlex
import sys
import tarfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pyspark
from pyspark import SparkConf
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from nli_spark.errors import SettingsError, SetupError
from nli_spark.progress import progress
from nli_spark.settings import Settings, SparkSettings
from nli_spark.spark import jvm
from nli_spark.spark.jars import launch_jars, require_connector
from nli_spark.spark.versions import check_java, check_spark_home, java_version, spark_home
from nli_spark.storage.location import PACKAGE_FOLDER
from nli_spark.storage.scratch import scratch_folder, scratch_folder_in

_LOOPBACK = "127.0.0.1"
_DEFAULT_MASTER = "local[*]"
_LOG_CONFIGURATION = Path(__file__).with_name("log4j2.properties").as_uri()
_PROPERTY = re.compile(r"^[ \t]*([^\s#!=:]+)[ \t=:]+(.*?)[ \t\r]*$", re.MULTILINE)
_JAR_PROPERTIES = ("spark.jars", "spark.jars.packages", "spark.driver.extraClassPath")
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
    "spark.driver.bindAddress": _LOOPBACK,
    "spark.driver.host": _LOOPBACK,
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


def start_jvm(settings: Settings, log_file: Path) -> None:
    """Its properties go in a private file, since `ps` shows a command line to every user."""
    check_spark_home(pyspark.__version__)
    check_java(pyspark.__version__, java_version())
    defaults, arguments = _users_options()
    properties = {
        "spark.driver.memory": settings.spark.driver_memory,
        "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={_LOG_CONFIGURATION}",
        # The JVM of a Python program is launched as a shell, which turns this on.
        "spark.ui.showConsoleProgress": "false",
        **settings.spark.options,
    }
    if settings.spark.master:
        properties["spark.master"] = settings.spark.master
    given = dict(_PROPERTY.findall(defaults)) | properties
    named = " ".join([*arguments, *(given.get(key, "") for key in _JAR_PROPERTIES)])
    if jars := [jar.as_uri() for jar in launch_jars(settings, given, named)]:
        properties["spark.jars"] = ",".join(filter(None, [given.get("spark.jars"), *jars]))
    file = scratch_folder() / "spark.conf"
    lines = [f"{_escaped(key)}={_escaped(value)}\n" for key, value in properties.items()]
    # Spark reads no spark-defaults.conf beside such a file. Of two values of a property, it takes the later.
    file.write_text(f"{defaults}\n\n{''.join(lines)}", encoding="utf-8")
    variables = _jvm_variables(given.get("spark.master", "local"))
    variables["PYSPARK_SUBMIT_ARGS"] = shlex.join(
        ["--properties-file", str(file), *arguments, "pyspark-shell"]
    )
    with ExitStack() as stack:
        stack.callback(file.unlink)
        output = None
        if log_file != Path(os.devnull):
            with suppress(OSError):
                output = stack.enter_context(log_file.open("ab"))
        try:
            jvm.launch(variables, output)
        except PySparkRuntimeError as error:
            place = f"in {log_file}" if output else "above"
            raise SetupError(f"Spark did not start. Its own message is {place}.") from error


def start_session(name: str, settings: Settings, log_file: Path) -> SparkSession:
    """A session in the JVM that runs, with its messages in `log_file`."""
    java = jvm.connect()
    java.java.lang.System.setProperty("nli.log", str(log_file))
    java.org.apache.logging.log4j.core.config.Configurator.reconfigure(java.java.net.URI(_LOG_CONFIGURATION))
    check_java(pyspark.__version__, jvm.java_version())
    conf = _configuration(settings.spark).setAppName(f"nli-spark {name}")
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    if "s3a://" in settings.model_dump_json():
        # Under a bare spark-submit the connector is not there yet, and a reader may need it before we do.
        require_connector(spark, "s3a://")
        if not jvm.hadoop_configuration(spark).get("fs.s3a.access.key"):
            for key, value in profile_keys().items():
                # The session's own properties would not reach RDDs and saved models.
                jvm.context(spark).hadoopConfiguration().set(key, value)
    return spark


def _users_options() -> tuple[str, list[str]]:
    """What submit.sh or a user has for spark-submit: the text of a properties file, and the other options."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--properties-file", type=Path)
    given, others = parser.parse_known_args(shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "")))
    arguments = [word for word in others if word != "pyspark-shell"]
    usual = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf") / "spark-defaults.conf"
    if not (given.properties_file or usual.exists()):
        return "", arguments
    try:
        return (given.properties_file or usual).read_text(encoding="utf-8", errors="replace"), arguments
    except OSError as error:
        raise SettingsError(f"Spark's properties cannot be read: {error}. Check the path.") from error


def _escaped(text: str) -> str:
    """For a file of Java's properties."""
    return re.sub(r"[\\\s=:#!]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _jvm_variables(master: str) -> dict[str, str]:
    # Spark's own search for its home fails on a path with spaces.
    variables = {"SPARK_HOME": str(spark_home())}
    if _is_local(master):
        # Spark would look up this machine's name, which need not resolve.
        variables["SPARK_LOCAL_IP"] = os.environ.get("SPARK_LOCAL_IP", _LOOPBACK)
    if parents := os.environ.get("SPARK_LOCAL_DIRS"):
        variables["SPARK_LOCAL_DIRS"] = _private_folders(parents)
    # Under LC_ALL=C, or a locale that is not installed, Python names files in UTF-8 and Java in ASCII.
    if sys.getfilesystemencoding() == "utf-8":
        own = locale.setlocale(locale.LC_CTYPE)
        for name in ("C.UTF-8", "en_US.UTF-8"):
            with suppress(locale.Error):  # It is not installed.
                variables.setdefault("LC_ALL", locale.setlocale(locale.LC_CTYPE, name))
        locale.setlocale(locale.LC_CTYPE, own)
    return variables


def _is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def _private_folders(parents: str) -> str:
    """A scratch folder of this run in each of Spark's local folders, which it makes readable by all."""
    return ",".join(str(scratch_folder_in(Path(parent.strip()))) for parent in parents.split(","))


def _configuration(settings: SparkSettings) -> SparkConf:
    conf = SparkConf().setIfMissing("spark.master", _DEFAULT_MASTER)
    # A spark-submit that was given no master names the default one, which must not hide the job's own.
    if settings.master and conf.get("spark.master") == _DEFAULT_MASTER:
        conf.setMaster(settings.master)
    master = str(conf.get("spark.master"))
    defaults = _DEFAULTS | _LOCAL_DEFAULTS if _is_local(master) else _DEFAULTS
    for key, value in (defaults | settings.options).items():
        conf.setIfMissing(key, value)
    # Of all executors, only those on Kubernetes take their local folders from this property.
    if not master.startswith("k8s"):
        parents = conf.get("spark.local.dir")
        conf.set("spark.local.dir", _private_folders(parents) if parents else str(scratch_folder()))
    # Executors that get the package later than their start, as through --py-files, keep Spark's own daemon.
    if _is_local(master) or settings.ship_environment:
        conf.setIfMissing("spark.python.daemon.module", "nli_spark.spark.worker_daemon")
    if _is_local(master):
        _run_here(conf, master)
        return conf
    python = conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON") or INTERPRETER
    os.environ["PYSPARK_PYTHON"] = python
    if settings.ship_environment:
        archives = "spark.yarn.dist.archives" if master == "yarn" else "spark.archives"
        _append(conf, archives, f"{_packed_environment().as_uri()}#{_ENVIRONMENT_FOLDER}", ",")
        _append(conf, "spark.executorEnv.PYTHONPATH", _ENVIRONMENT_FOLDER, ":")
    return conf


def _run_here(conf: SparkConf, master: str) -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    if not PACKAGE_FOLDER.parent.name.endswith("-packages"):
        _append(conf, "spark.executorEnv.PYTHONPATH", str(PACKAGE_FOLDER.parent), ":")
    # The S3 connector keeps an upload here until it is sent.
    conf.setIfMissing("spark.hadoop.fs.s3a.buffer.dir", str(scratch_folder() / "s3a"))
    # Local Spark tries a task once unless its URL says more, so one killed worker would end a job.
    threads = master.removeprefix("local").strip("[]") or "1"
    if "," not in threads:
        conf.setMaster(f"local[{threads},{_LOCAL_TASK_ATTEMPTS}]")


def _append(conf: SparkConf, key: str, value: str, separator: str) -> None:
    conf.set(key, separator.join(filter(None, [conf.get(key), value])))


@progress("Packing the Python environment for the executors")
def _packed_environment() -> Path:
    """The driver's packages as a tar file for PYTHONPATH. Compressing costs more than it saves."""
    files: dict[str, Path] = {}
    # In reverse, so that of two files of one name the one that Python imports stays.
    for distribution in reversed(list(importlib.metadata.distributions())):
        if distribution.name not in _LEFT_OUT:
            files |= {file.as_posix(): Path(file.locate()) for file in distribution.files or ()}
    files |= {str(path.relative_to(PACKAGE_FOLDER.parent)): path for path in PACKAGE_FOLDER.rglob("*")}
    target = scratch_folder() / f"{_ENVIRONMENT_FOLDER}.tar"
    with tarfile.open(target, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for name, path in files.items():
            if not name.startswith(("../", "/")) and path.is_file():
                archive.add(path, name)
        hook = tarfile.TarInfo("sitecustomize.py")
        hook.size = len(_SITE_HOOK)
        archive.addfile(hook, io.BytesIO(_SITE_HOOK))
    return target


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
