"""The jars that only some jobs need: Spark NLP's for a tagger, and Hadoop's connector for S3.

A job that starts the JVM names them at launch. A JVM that runs already, under a bare spark-submit or in a
program's own session, is given them when they are first needed.

They are fetched by the command line of the Ivy that Spark brings. Spark's own `--packages` cannot leave out a
package's dependencies, asks the network at every start, and ends with a stack trace where it fails.
"""

import os
import re
import select
import subprocess
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from xml.sax.saxutils import quoteattr

from nli_spark.errors import SetupError
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.versions import jar_version, java_command, spark_home
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import cache_folder, scratch_folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# By Spark's release, or else its major version. A session that has another Spark NLP keeps it.
_SPARK_NLP = {
    "3": "spark-nlp_2.12:5.5.3",
    "4": "spark-nlp_2.13:7.0.0",
    "4.0.0": "spark-nlp-spark400_2.13:7.0.0",
}
_S3_CLASS = "org.apache.hadoop.fs.s3a.S3AFileSystem"
_AWS_CORE = "com.amazonaws:aws-java-sdk-core:1.12.500"
_AWS_EXCEPTION = re.compile(r"com/amazonaws/(AmazonService|AmazonClient|SdkClient|SdkBase)Exception.*")

_IVY_SETTINGS = """<ivysettings>
  <settings defaultResolver="all"/>
  <caches lockStrategy="artifact-lock-nio"/>
  <resolvers><chain name="all" returnFirst="true">{}</chain></resolvers>
</ivysettings>"""
_CENTRAL = '<ibiblio name="central" m2compatible="true"/>'
_NETWORK_OPTION = re.compile(r"-D(?:https?\.|javax\.net\.|java\.net\.)\S+")
_ATTEMPTS = 3
_SECONDS_BETWEEN_ATTEMPTS = 2.0
_SILENT_SECONDS = 60  # after which a repository is taken not to answer
_NO_ANSWER = "a repository failed or did not answer"

_failures: dict[tuple[str | None, ...], str] = {}  # so that one process asks only once


def launch_jars(settings: Settings, properties: Mapping[str, str], named: str) -> list[Path]:
    """The jars that these settings need. `named` is a text with the jars and packages that the user names."""
    jars = []
    if "s3a://" in settings.model_dump_json() and not ("hadoop-aws" in named or jar_version("hadoop-aws")):
        jars += _s3_jars(str(jar_version("hadoop-client-api")), properties)
    own = settings.annotate
    may_tag = (own.tagger or own.treebank) and own.annotator != "spacy" and own.tagger != "none"
    if may_tag and not ("spark-nlp" in named or jar_version("spark-nlp*")):
        # The features may need no tags after all. If they do, `require_spark_nlp` gives the cause.
        with suppress(SetupError):
            jars += spark_nlp_jars(str(jar_version("spark-core_2.1?")), properties)
    return jars


def spark_nlp_jars(spark_version: str, properties: Mapping[str, str]) -> list[Path]:
    """Without Spark NLP's dependencies, such as TensorFlow and ONNX, which the tagger never loads."""
    return [*fetch(spark_nlp_coordinate(spark_version), properties), _aws_exceptions(properties)]


def spark_nlp_coordinate(spark_version: str) -> str:
    artifact = _SPARK_NLP.get(spark_version) or _SPARK_NLP[spark_version.partition(".")[0]]
    return f"com.johnsnowlabs.nlp:{artifact}"


def require_connector(spark: "SparkSession", store: str) -> None:
    from nli_spark.spark import jvm  # It imports PySpark.

    if store.startswith("s3a://"):
        hadoop = jvm.classes(spark).org.apache.hadoop.util.VersionInfo.getVersion()
        jvm.add_jars(spark, _S3_CLASS, lambda: _s3_jars(hadoop, dict(spark.sparkContext.getConf().getAll())))


def _s3_jars(hadoop_version: str, properties: Mapping[str, str]) -> list[Path]:
    """hadoop-aws must be of the very version of the Hadoop that Spark was built with."""
    return fetch(f"org.apache.hadoop:hadoop-aws:{hadoop_version}", properties, transitive=True)


def _aws_exceptions(properties: Mapping[str, str]) -> Path:
    """A jar of the AWS SDK's exceptions, which Spark NLP names. Its other classes would clash with S3's."""
    jar = cache_folder() / "jars" / "aws-exceptions.jar"
    if not jar.exists():
        [core] = fetch(_AWS_CORE, properties)
        with (
            zipfile.ZipFile(core) as whole,
            Location(str(jar)).writing() as draft,
            zipfile.ZipFile(draft, "w") as part,
        ):
            for name in filter(_AWS_EXCEPTION.fullmatch, whole.namelist()):
                part.writestr(name, whole.read(name))
    return jar


def fetch(coordinate: str, properties: Mapping[str, str], *, transitive: bool = False) -> list[Path]:
    """The jars of `group:artifact:version`. Spark's properties may name mirrors or Ivy's settings."""
    record = Location(str(cache_folder() / "jars" / f"{coordinate.replace(':', '_')}.classpath"))
    if record.exists() and all(jar.exists() for jar in _jars_in(record)):
        return _jars_in(record)
    asked = coordinate, properties.get("spark.jars.ivySettings"), properties.get("spark.jars.repositories")
    if asked not in _failures:
        with progress(f"Fetching {coordinate}"):
            for attempt in range(_ATTEMPTS):
                time.sleep(attempt * _SECONDS_BETWEEN_ATTEMPTS)
                if (cause := _resolve(coordinate, properties, transitive, record)) != _NO_ANSWER:
                    break
        if cause is None:
            return _jars_in(record)
        _failures[asked] = cause
    raise SetupError(
        f"{coordinate} cannot be fetched from Maven: {_failures[asked]}. Check the network, name a mirror "
        "in spark.jars.repositories, or give the jar in spark.jars."
    )


def _jars_in(record: Location) -> list[Path]:
    return [Path(jar) for jar in record.read_bytes().decode().strip().split(os.pathsep)]


def _settings_file(properties: Mapping[str, str]) -> Path:
    """Ivy's settings: the user's own, or else the mirrors and then Maven Central."""
    if own := properties.get("spark.jars.ivySettings"):
        # Ivy must read the file where it lies, as the file may name its neighbours by ${ivy.settings.dir}.
        if not (file := Path(Location.parse(own).uri)).is_file():
            raise SetupError(f"spark.jars.ivySettings names {own}, which is no file on this machine.")
        return file
    roots = filter(None, map(str.strip, properties.get("spark.jars.repositories", "").split(",")))
    mirrors = [
        f'<ibiblio name="repo-{number}" m2compatible="true" root={quoteattr(root)}/>'
        for number, root in enumerate(roots, 1)
    ]
    file = scratch_folder() / "ivy.xml"
    file.write_text(_IVY_SETTINGS.format("".join([*mirrors, _CENTRAL])), encoding="utf-8")
    return file


def _resolve(
    coordinate: str, properties: Mapping[str, str], transitive: bool, record: Location
) -> str | None:
    """Write the jars' paths into `record`, or give the cause of the failure."""
    settings_file = _settings_file(properties)
    classpath = scratch_folder() / "classpath"
    ivy_home = Path(properties.get("spark.jars.ivy") or cache_folder() / "ivy")
    java_options = _NETWORK_OPTION.findall(properties.get("spark.driver.extraJavaOptions", ""))
    command = [
        *(java_command(), "-XX:TieredStopAtLevel=1", *java_options),
        *("-cp", f"{spark_home()}/jars/*", "org.apache.ivy.Main", "-debug"),
        *("-settings", str(settings_file), "-cache", str(ivy_home / "cache"), "-cachepath", str(classpath)),
        *("-dependency", *coordinate.split(":"), "-confs", "default", "-types", "jar", "bundle"),
        *([] if transitive else ["-notransitive"]),
    ]
    report = b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as ivy:
        assert ivy.stdout
        # Ivy would wait for ever. It prints dots while a download goes on, so silence is a stall.
        while select.select([ivy.stdout], [], [], _SILENT_SECONDS)[0]:
            if not (said := ivy.stdout.read(1 << 16)):
                break
            report += said
        else:
            ivy.kill()
            return _NO_ANSWER
    if ivy.returncode:
        return _cause(report.decode(errors="replace"))
    record.write_bytes(classpath.read_bytes())
    return None


def _cause(report: str) -> str:
    """Ivy calls every failure "not found". Its report is not shown, as addresses in it may hold passwords."""
    statuses = set(re.findall(r"HTTP response status: (\d+)", report))
    if refusals := statuses & {"401", "403", "407"}:
        return f"a repository or proxy refused the credentials, with HTTP status {min(refusals)}"
    if statuses - {"404"} or re.search(r"Server access [eE]rror|Host \S+ not found|timed out", report):
        return _NO_ANSWER
    return "no repository has it" if "not found" in report else "Ivy's settings or its cache cannot be used"
