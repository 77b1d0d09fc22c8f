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

from pydantic import AliasPath, BaseModel, Field, ValidationError

from nli_spark.annotate.tagger import Tagger
from nli_spark.errors import SetupError
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_TIMEOUT_SECONDS = 30


class Release(BaseModel):
    """A line of the index: Spark NLP's ResourceMetadata."""

    name: str
    language: str | None = None
    spark_nlp: tuple[int, ...] = Field((), validation_alias=AliasPath("libVersion", "parts"))
    spark: tuple[int, ...] = Field((), validation_alias=AliasPath("sparkVersion", "parts"))
    is_ready: bool = Field(alias="readyToUse")
    time: datetime
    checksum: str = ""

    def unpack(self, repository: str, folder: str) -> None:
        versions = "_".join(".".join(map(str, parts)) for parts in (self.spark_nlp, self.spark))
        name = f"{self.name}_{self.language or ''}_{versions}_{round(self.time.timestamp() * 1000)}.zip"
        with urlopen(f"{repository}/{name}", timeout=_TIMEOUT_SECONDS) as response:
            archive = response.read()
        if self.checksum.lower() not in ("", hashlib.md5(archive, usedforsecurity=False).hexdigest()):
            raise zipfile.BadZipFile("its checksum is wrong")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)


def download_tagger(settings: AnnotateSettings, cache: StageCache, spark_nlp: str, spark: str) -> Location:
    """The folder of the pretrained `settings.tagger` that suits these versions of Spark NLP and Spark."""
    name, repository = str(settings.tagger), settings.tagger_repository.rstrip("/")

    def build(folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            try:
                _newest(repository, name, settings.language, spark_nlp, spark).unpack(repository, scratch)
            except (OSError, HTTPException, zipfile.BadZipFile, LookupError, ValidationError) as error:
                raise SetupError(
                    f"The pretrained tagger {name!r} cannot be downloaded from {repository}: {error}. "
                    "Train one with --treebank FILE.conllu, give a tagger's folder with --tagger DIR, "
                    "or do without by --tagger none."
                ) from error
            Tagger.open(Location(scratch), spark_nlp).save(folder / "tagger")

    key = [spark_nlp, spark, repository, name, settings.language]
    return cache.stage("Downloading the tagger", key, build).folder / "tagger"


def _newest(repository: str, name: str, language: str, spark_nlp: str, spark: str) -> Release:
    """Of the releases for this Spark and this Spark NLP or for earlier ones, the one for the latest."""
    quoted_name = f'"{name}"'.encode()  # The index has a line for each release of every model.
    with urlopen(f"{repository}/metadata.json", timeout=_TIMEOUT_SECONDS) as index:
        releases = [Release.model_validate_json(line) for line in index if quoted_name in line]
    fitting = [
        release
        for release in releases
        if release.name == name and release.is_ready and release.language in (None, language)
        if () < release.spark <= _parts(spark) and () < release.spark_nlp <= _parts(spark_nlp)
    ]
    if not fitting:
        raise LookupError(f"it has none of that name for the language {language!r}")
    return max(fitting, key=lambda release: (release.spark, release.spark_nlp, release.time))


def _parts(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
