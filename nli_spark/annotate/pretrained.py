"""Pretrained taggers, downloaded once into the stage cache.

Spark NLP's own downloader needs an S3 client, takes no mirror, and changes its arguments between releases.
So its index is read here, and the files come over plain HTTP.
"""

import hashlib
import io
import re
import tempfile
import zipfile
from datetime import datetime
from http.client import HTTPException
from urllib.request import urlopen

from pydantic import BaseModel, Field, ValidationError

from nli_spark.annotate.tagger import Tagger
from nli_spark.errors import SetupError
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_TIMEOUT_SECONDS = 30


class Version(BaseModel):
    parts: tuple[int, ...]

    def __str__(self) -> str:
        return ".".join(map(str, self.parts))


class Release(BaseModel):
    """A line of the index: Spark NLP's ResourceMetadata."""

    name: str
    language: str | None = None
    library: Version | None = Field(default=None, alias="libVersion")
    spark: Version | None = Field(default=None, alias="sparkVersion")
    is_ready: bool = Field(alias="readyToUse")
    time: datetime
    checksum: str = ""

    @property
    def file_name(self) -> str:
        milliseconds = round(self.time.timestamp() * 1000)
        return f"{self.name}_{self.language or ''}_{self.library}_{self.spark}_{milliseconds}.zip"


def download_tagger(settings: AnnotateSettings, cache: StageCache, spark_nlp: str, spark: str) -> Location:
    """The folder of the pretrained `settings.tagger` that suits these versions of Spark NLP and Spark."""
    name, repository = str(settings.tagger), settings.tagger_repository.rstrip("/")

    def build(folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            try:
                release = _newest(_releases(repository, name), settings.language, spark_nlp, spark)
                _download(repository, release).extractall(scratch)
            except (OSError, HTTPException, zipfile.BadZipFile, LookupError, ValidationError) as error:
                raise SetupError(
                    f"The pretrained tagger {name!r} cannot be downloaded from {repository}: {error}. "
                    "Train one with --treebank FILE.conllu, give a tagger's folder with --tagger DIR, "
                    "or do without by --tagger none."
                ) from error
            Tagger.open(Location(scratch), spark_nlp).save(folder / "tagger")

    key = [spark_nlp, spark, repository, name, settings.language]
    return cache.stage("Downloading the tagger", key, build).folder / "tagger"


def _releases(repository: str, name: str) -> list[Release]:
    # The index has a line for each release of every model.
    quoted_name = f'"{name}"'.encode()
    with urlopen(f"{repository}/metadata.json", timeout=_TIMEOUT_SECONDS) as index:
        releases = [Release.model_validate_json(line) for line in index if quoted_name in line]
    return [release for release in releases if release.name == name and release.is_ready]


def _newest(releases: list[Release], language: str, spark_nlp_version: str, spark_version: str) -> Release:
    """Of those made for this Spark and this Spark NLP or for earlier ones, the one for the latest."""
    fitting = {
        (release.spark.parts, release.library.parts, release.time): release
        for release in releases
        if release.spark
        and release.library
        and release.language in (None, language)
        and release.spark.parts <= _parts(spark_version)
        and release.library.parts <= _parts(spark_nlp_version)
    }
    if not fitting:
        raise LookupError(f"it has none of that name for the language {language!r}")
    return fitting[max(fitting)]


def _parts(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _download(repository: str, release: Release) -> zipfile.ZipFile:
    with urlopen(f"{repository}/{release.file_name}", timeout=_TIMEOUT_SECONDS) as response:
        archive = response.read()
    if release.checksum.lower() not in ("", hashlib.md5(archive, usedforsecurity=False).hexdigest()):
        raise zipfile.BadZipFile("its checksum is wrong")
    return zipfile.ZipFile(io.BytesIO(archive))
