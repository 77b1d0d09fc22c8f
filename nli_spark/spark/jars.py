"""The jars that only some jobs need: Spark NLP's for a tagger, and Hadoop's connector for S3.

A job that starts the JVM names them at launch. A JVM that runs already, under a bare spark-submit or in a
program's own session, is given them when they are first needed.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nli_spark.errors import SetupError
from nli_spark.settings import Settings
from nli_spark.spark import maven
from nli_spark.spark.versions import jar_version
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import cache_folder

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
    return [*maven.fetch(spark_nlp_coordinate(spark_version), properties), _aws_exceptions(properties)]


def spark_nlp_coordinate(spark_version: str) -> str:
    artifact = _SPARK_NLP.get(spark_version) or _SPARK_NLP[spark_version.partition(".")[0]]
    return f"com.johnsnowlabs.nlp:{artifact}"


def require_connector(spark: SparkSession, store: str) -> None:
    from nli_spark.spark import jvm  # It imports PySpark.

    if store.startswith("s3a://"):
        hadoop = jvm.classes(spark).org.apache.hadoop.util.VersionInfo.getVersion()
        jvm.add_jars(spark, _S3_CLASS, lambda: _s3_jars(hadoop, dict(spark.sparkContext.getConf().getAll())))


def _s3_jars(hadoop_version: str, properties: Mapping[str, str]) -> list[Path]:
    """hadoop-aws must be of the very version of the Hadoop that Spark was built with."""
    return maven.fetch(f"org.apache.hadoop:hadoop-aws:{hadoop_version}", properties, transitive=True)


def _aws_exceptions(properties: Mapping[str, str]) -> Path:
    """A jar of the AWS SDK's exceptions, which Spark NLP names. Its other classes would clash with S3's."""
    jar = cache_folder() / "jars" / "aws-exceptions.jar"
    if not jar.exists():
        [core] = maven.fetch(_AWS_CORE, properties)
        with (
            zipfile.ZipFile(core) as whole,
            Location(str(jar)).writing() as draft,
            zipfile.ZipFile(draft, "w") as part,
        ):
            for name in filter(_AWS_EXCEPTION.fullmatch, whole.namelist()):
                part.writestr(name, whole.read(name))
    return jar
