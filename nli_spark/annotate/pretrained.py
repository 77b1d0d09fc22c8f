"""Pretrained taggers, downloaded once into the stage cache.

Spark NLP chooses the release. The files come over plain HTTP, which needs no S3 client and allows a mirror.
"""

import hashlib
import io
import tempfile
import zipfile
from http.client import HTTPException
from typing import Any
from urllib.request import urlopen

from pyspark.sql import SparkSession

from nli_spark.annotate.jars import SPARK_NLP_VERSION, add_spark_nlp
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.errors import SetupError
from nli_spark.runtime.storage import Location

_TIMEOUT_SECONDS = 30


def pretrained_tagger(runtime: Runtime, name: str) -> Location:
    settings = runtime.settings.annotate
    repository = settings.tagger_repository.rstrip("/")

    def build(folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            try:
                _download(runtime.spark, repository, name, settings.language).extractall(scratch)
            except (OSError, HTTPException, zipfile.BadZipFile, LookupError) as error:
                raise SetupError(
                    f"The pretrained tagger {name!r} cannot be downloaded from {repository}: {error}. "
                    "Train one with --treebank FILE.conllu, give a tagger's folder with --tagger DIR, "
                    "or do without by --tagger none."
                ) from error
            Location(scratch).copy_to(folder / "tagger")

    key = [SPARK_NLP_VERSION, repository, name, settings.language]
    return runtime.stage("Downloading the tagger", key, build).folder / "tagger"


def _download(spark: SparkSession, repository: str, name: str, language: str) -> zipfile.ZipFile:
    # The index has a line for each release of every model.
    quoted_name = f'"{name}"'.encode()
    with urlopen(f"{repository}/metadata.json", timeout=_TIMEOUT_SECONDS) as index:
        releases = b"".join(line for line in index if quoted_name in line).decode()
    release = _newest_compatible(spark, releases, name, language)
    with urlopen(f"{repository}/{release.fileName()}", timeout=_TIMEOUT_SECONDS) as response:
        archive = response.read()
    if release.checksum().lower() not in ("", hashlib.md5(archive, usedforsecurity=False).hexdigest()):
        raise zipfile.BadZipFile("its checksum is wrong")
    return zipfile.ZipFile(io.BytesIO(archive))


def _newest_compatible(spark: SparkSession, releases: str, name: str, language: str) -> Any:
    add_spark_nlp(spark)
    jvm: Any = spark._jvm
    pretrained, version = jvm.com.johnsnowlabs.nlp.pretrained, jvm.com.johnsnowlabs.util.Version.parse
    request = pretrained.ResourceRequest(
        name, jvm.scala.Some(language), "", version(SPARK_NLP_VERSION), version(spark.version)
    )
    candidates = pretrained.ResourceMetadata.readResources(jvm.scala.io.Source.fromString(releases))
    release = pretrained.ResourceMetadata.resolveResource(candidates, request)
    if release.isEmpty():
        raise LookupError(f"it has none of that name for the language {language!r}")
    return release.get()
