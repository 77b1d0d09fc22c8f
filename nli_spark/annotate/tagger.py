"""Spark NLP's perceptron tagger: trained from a treebank, taken from a folder, or pretrained."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import ValidationError

from nli_spark.annotate.lexicon import Lexicon, learn_lexicon
from nli_spark.corpus.treebank import read_treebank
from nli_spark.errors import InputError, ModelError, SetupError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from pyspark.sql import Column, SparkSession

LEXICON_NAME = "lexicon.json"
_PRETRAINED_NAME = re.compile(r"\w[\w-]*")


@dataclass(frozen=True)
class Tagger:
    """A saved PerceptronModel. One that was trained here also has a lexicon in its folder."""

    folder: Location
    version: str  # that of the Spark NLP which tagged the training essays

    def __post_init__(self) -> None:
        from nli_spark.annotate.tagger_folder import check_class

        check_class(self.folder)

    @cached_property
    def files(self) -> list[Location]:
        """Without the checksums and markers that Hadoop leaves."""
        found = [entry.location for entry in self.folder.walk()]
        return [file for file in found if not file.name.startswith((".", "_"))]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([checksum(file) for file in self.files])

    @cached_property
    def lexicon(self) -> Lexicon:
        file = self.folder / LEXICON_NAME
        try:
            return Lexicon.model_validate_json(file.read_bytes()) if file.exists() else Lexicon()
        except ValidationError as error:
            raise ModelError(f"{file} is damaged. Copy the tagger's folder, or train it, again.") from error

    def tag(self, spark: "SparkSession", words: "Column") -> "Column":
        """The tags of one sentence's words."""
        from nli_spark.annotate.udfs import tags_of

        return tags_of(spark, self.folder, self.fingerprint, words)

    def save(self, folder: Location) -> None:
        for file in self.files:
            file.copy_to(folder / file.relative_to(self.folder))


def choose_tagger(settings: Settings, cache: StageCache, runner: Runner) -> Tagger | None:
    """A folder comes first, then a treebank, and then the pretrained name that a configuration may hold."""
    name, treebank = settings.annotate.tagger, settings.annotate.treebank
    is_folder = name and (not _PRETRAINED_NAME.fullmatch(name) or Location.parse(name).exists())
    if name and is_folder:
        if not Location.parse(name).exists():
            raise InputError(f"--tagger {name}: there is no such folder. Check the path.")
    elif treebank:
        entry = Location.parse(treebank).stat()
        if entry is None or entry.is_dir:
            raise InputError(f"--treebank {treebank}: there is no such file. Give a CoNLL-U file.")
    if not (name or treebank) or (version := _spark_nlp_version(settings, runner)) is None:
        return None
    if name and is_folder:
        return Tagger(Location.parse(name), version)
    if treebank:
        return Tagger(_trained(cache, runner, Location.parse(treebank), version), version)
    from nli_spark.annotate.pretrained import pretrained_tagger

    return Tagger(pretrained_tagger(settings, cache, runner, str(name), version), version)


def _spark_nlp_version(settings: Settings, runner: Runner) -> str | None:
    """That of the Spark NLP in the session. None where there is none, and the settings allow that."""
    from nli_spark.spark.jars import require_spark_nlp

    try:
        return require_spark_nlp(runner.spark)
    except SetupError as error:
        if not settings.annotate.tagger_optional:
            raise
        log.warning("Going on without tags. %s", error)
        return None


def _trained(cache: StageCache, runner: Runner, file: Location, version: str) -> Location:
    from nli_spark.annotate.tagger_training import train_perceptron

    def build(folder: Location) -> None:
        treebank = read_treebank(file)
        train_perceptron(runner.spark, treebank).write().save((folder / "tagger").spark_uri)
        (folder / "tagger" / LEXICON_NAME).write_text(learn_lexicon(treebank).model_dump_json())

    # The weights are stored as objects of Spark's own Scala.
    key = [version, runner.spark.version, checksum(file)]
    return cache.stage("Training the tagger", key, build).folder / "tagger"
