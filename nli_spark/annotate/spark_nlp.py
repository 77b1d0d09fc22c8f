"""Spark NLP's tagger: downloaded or trained on the driver, and applied to a table in Spark's tasks."""

import hashlib
import io
import json
import re
import tempfile
import zipfile
from datetime import datetime
from functools import lru_cache
from http.client import HTTPException
from itertools import chain
from typing import Any
from urllib.request import urlopen

import pandas as pd
import pyspark
from pydantic import AliasPath, BaseModel, Field, ValidationError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate.tagger import PLAIN_QUOTES, RARE_QUOTES, TAGGER_CLASS, Lexicon, Perceptron, Tagger
from nli_spark.corpus.treebank import Treebank, read_treebank
from nli_spark.errors import InputError, SetupError, TaggerUnavailableError
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.spark import jvm
from nli_spark.spark.jars import spark_nlp_coordinate, spark_nlp_jars
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_PACKAGE = TAGGER_CLASS.rpartition(".")[0]
_PRETRAINED_NAME = re.compile(r"\w[\w-]*")
_TIMEOUT_SECONDS = 30
_PASSES = 5  # as Spark NLP has it
# Tagging takes time in proportion to a word's weights. These cut them, for 0.3 points of accuracy on EWT.
# A word that the treebank has this often, with one tag in this share of cases, is tagged by look-up.
_MIN_COUNT_TO_LOOK_UP = 5
_MIN_SHARE_TO_LOOK_UP = 0.95
# An update moves a weight by 1, so smaller averages are noise, unless the treebank is too small for more.
_MIN_WEIGHT = 1.0
MIN_WORDS_TO_TRIM = 100_000
# The steps of training are no public interface, so they are taken apart only where that is tested.
RELEASES_WITH_KNOWN_STEPS = ("5.5.3",)


def choose_tagger(settings: Settings, cache: StageCache, runner: Runner) -> Tagger | None:
    """A folder comes first, then a treebank, and then the pretrained name that a configuration may hold."""
    own, name = settings.annotate, settings.annotate.tagger or ""
    try:
        version = spark_nlp_coordinate(pyspark.__version__).rpartition(":")[2]
        if name and (not _PRETRAINED_NAME.fullmatch(name) or Location.parse(name).exists()):
            folder = Location.parse(name)
            if not folder.exists():
                raise InputError(f"--tagger {name}: there is no such folder. Check the path.")
        elif own.treebank:
            folder, version = _trained(cache, runner, own.treebank, settings.seed)
        else:
            folder = _downloaded(cache, name, own.language, own.tagger_repository.rstrip("/"), version)
        return Tagger.open(folder, require_spark_nlp(runner.spark) if runner.on_spark else version)
    except TaggerUnavailableError as error:
        if not own.tagger_optional:
            raise
        log.warning("Going on without tags. %s", error)
        return None


def _downloaded(cache: StageCache, name: str, language: str, repository: str, spark_nlp: str) -> Location:
    """The folder of a pretrained tagger that suits this version of Spark NLP."""

    def build(folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            try:
                _newest_archive(name, language, repository, spark_nlp).extractall(scratch)
            except (OSError, HTTPException, zipfile.BadZipFile, LookupError, ValidationError) as error:
                raise SetupError(
                    f"The pretrained tagger {name!r} cannot be downloaded from {repository}: {error}. "
                    "Train one with --treebank FILE.conllu, give a tagger's folder with --tagger DIR, "
                    "or do without by --tagger none."
                ) from error
            Tagger.open(Location(scratch), spark_nlp).save(folder / "tagger")

    key = [name, language, repository, spark_nlp, pyspark.__version__]
    return cache.stage("Downloading the tagger", key, build).folder / "tagger"


class _Release(BaseModel):
    """A line of a repository's index: Spark NLP's ResourceMetadata."""

    name: str
    language: str | None = None
    spark_nlp: tuple[int, ...] = Field((), validation_alias=AliasPath("libVersion", "parts"))
    spark: tuple[int, ...] = Field((), validation_alias=AliasPath("sparkVersion", "parts"))
    is_ready: bool = Field(alias="readyToUse")
    time: datetime
    checksum: str = ""


def _newest_archive(name: str, language: str, repository: str, spark_nlp: str) -> zipfile.ZipFile:
    """Of the releases for this Spark and this Spark NLP or for earlier ones, the one for the latest.

    Spark NLP's own downloader needs an S3 client, takes no mirror, and differs between releases.
    """
    quoted_name = f'"{name}"'.encode()  # The index has a line for each release of every model.
    with urlopen(f"{repository}/metadata.json", timeout=_TIMEOUT_SECONDS) as index:
        releases = [_Release.model_validate_json(line) for line in index if quoted_name in line]
    fitting = [
        release
        for release in releases
        if release.name == name and release.is_ready and release.language in (None, language)
        if () < release.spark <= _parts(pyspark.__version__) and () < release.spark_nlp <= _parts(spark_nlp)
    ]
    if not fitting:
        raise LookupError(f"it has none of that name for the language {language!r}")
    newest = max(fitting, key=lambda release: (release.spark, release.spark_nlp, release.time))
    versions = "_".join(".".join(map(str, parts)) for parts in (newest.spark_nlp, newest.spark))
    file = f"{name}_{newest.language or ''}_{versions}_{round(newest.time.timestamp() * 1000)}.zip"
    with urlopen(f"{repository}/{file}", timeout=_TIMEOUT_SECONDS) as response:
        archive = response.read()
    if newest.checksum.lower() not in ("", hashlib.md5(archive, usedforsecurity=False).hexdigest()):
        raise zipfile.BadZipFile("its checksum is wrong")
    return zipfile.ZipFile(io.BytesIO(archive))


def _parts(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _trained(cache: StageCache, runner: Runner, path: str, seed: int) -> tuple[Location, str]:
    """The folder of a tagger that is trained on this treebank, and the Spark NLP that trained it."""
    file = Location.parse(path)
    entry = file.stat()
    if entry is None or entry.is_dir:
        raise InputError(f"--treebank {path}: there is no such file. Give a CoNLL-U file.")

    def build(stage: Location) -> str:
        treebank, folder = read_treebank(file), stage / "tagger"
        perceptron = train_perceptron(runner.spark, treebank, seed)
        _java_model(runner.spark, perceptron).write().save(folder.spark_uri)
        perceptron.save(folder)
        Lexicon.learn(treebank).save(folder)
        return require_spark_nlp(runner.spark)

    stage = cache.stage("Training the tagger", [checksum(file), seed, pyspark.__version__], build)
    return stage.folder / "tagger", stage.details


def require_spark_nlp(spark: SparkSession) -> str:
    """Make Spark NLP usable in this session and from this thread, and give the version that will run."""
    jvm.require_classic(spark, "Spark NLP's tagger")
    conf = spark.sparkContext.getConf()
    try:
        jvm.add_jars(spark, TAGGER_CLASS, lambda: spark_nlp_jars(spark.version, dict(conf.getAll())))
    except SetupError as error:
        remedy = "To do without Spark NLP, give --annotator spacy or --tagger none."
        raise TaggerUnavailableError(f"Tags need Spark NLP. {error} {remedy}") from error
    jvm.point_spark_nlp_at(spark)
    return str(jvm.classes(spark).com.johnsnowlabs.nlp.SparkNLP.version())


def with_tags(texts: DataFrame, tagger: Tagger) -> DataFrame:
    """Fill `tags` from `tokens` where a text has none.

    In a Pipeline, the tagger looks through all of a text's tokens for each sentence's. As a function it is
    mapped over the sentences, in linear time and with no shuffle.
    """
    function = _registered(texts.sparkSession, tagger)

    def tags_of(words: Column) -> Column:
        plain = F.transform(words, lambda word: F.translate(word, RARE_QUOTES, PLAIN_QUOTES))
        tokens = F.transform(plain, lambda word: annotation("token", word))
        return F.call_udf(function, F.array(F.array(annotation("document", F.lit(""))), tokens))["result"]

    return texts.withColumn("tags", F.coalesce("tags", F.transform("tokens", tags_of)))


def annotation(kind: str, result: Column, **metadata: Column) -> Column:
    """One of Spark NLP's Annotation structs. All lie at offset 0, and so in one sentence."""
    pairs = [part for key, value in metadata.items() for part in (F.lit(key), value)]
    return F.struct(
        F.lit(kind).alias("annotatorType"),
        F.lit(0).alias("begin"),
        F.lit(0).alias("end"),
        result.alias("result"),
        F.create_map(*pairs).cast("map<string, string>").alias("metadata"),
        F.expr("CAST(array() AS array<float>)").alias("embeddings"),
    )


@lru_cache(maxsize=2)
def _registered(spark: SparkSession, tagger: Tagger) -> str:
    """The name of the session's function from a sentence's document and tokens to its tags."""
    require_spark_nlp(spark)
    name = f"spark_nlp_tags_{tagger.fingerprint}"
    jvm.register_function(spark, name, _java_model(spark, tagger.perceptron).dfAnnotate())
    return name


def train_perceptron(spark: SparkSession, treebank: Treebank, seed: int) -> Perceptron:
    """By the JVM's PerceptronApproach, since its Python wrapper lacks the two thresholds."""
    version, java = require_spark_nlp(spark), jvm.classes(spark)
    sentences = pd.DataFrame({name: treebank.columns[name] for name in ("tokens", "tags")})
    tagged = F.zip_with("tokens", "tags", lambda word, tag: annotation("pos", tag, word=word))
    # Training reads the tags' column alone, but checks that the other two are there.
    table = spark.createDataFrame(sentences, "tokens array<string>, tags array<string>").select(
        *(tagged.alias(kind, metadata={"annotatorType": kind}) for kind in ("document", "token", "pos"))
    )
    approach = getattr(java, f"{_PACKAGE}.PerceptronApproach")()
    approach.setInputCols(jvm.array(spark, java.java.lang.String, ["document", "token"]))
    approach.setOutputCol("tag").setPosColumn("pos")
    approach.setFrequencyThreshold(_MIN_COUNT_TO_LOOK_UP).setAmbiguityThreshold(_MIN_SHARE_TO_LOOK_UP)
    # It has no seed of its own, and shuffles the sentences with Scala's shared generator.
    getattr(getattr(java.scala.util, "Random$"), "MODULE$").setSeed(seed)
    if version in RELEASES_WITH_KNOWN_STEPS:
        learned = _fit_with_progress(spark, approach, jvm.java_table(table.coalesce(1)), treebank)
    else:
        learned = approach.fit(jvm.java_table(table.coalesce(1))).getModel()
    tables = (learned.tags(), learned.taggedWordBook(), learned.featuresWeight())
    tags, unambiguous, weights = (json.loads(_json_mapper(java).writeValueAsString(each)) for each in tables)
    if sentences["tokens"].map(len).sum() >= MIN_WORDS_TO_TRIM:
        for feature, by_tag in weights.items():
            weights[feature] = {tag: weight for tag, weight in by_tag.items() if abs(weight) >= _MIN_WEIGHT}
        weights = {feature: by_tag for feature, by_tag in weights.items() if by_tag}
    return Perceptron(tags, unambiguous, weights)


def _fit_with_progress(spark: SparkSession, approach: Any, table: Any, treebank: Treebank) -> Any:
    """The steps of PerceptronApproach.fit, which itself would not tell how far it is."""
    java = jvm.classes(spark)
    sentences = approach.generatesTagBook(table)
    unambiguous = approach.buildTagBook(sentences, _MIN_COUNT_TO_LOOK_UP, _MIN_SHARE_TO_LOOK_UP)
    tags = jvm.array(spark, java.java.lang.String, sorted(set(chain(*treebank.columns["tags"]))))
    no_weights = java.scala.collection.mutable.HashMap()
    learner = getattr(java, f"{_PACKAGE}.TrainingPerceptronLegacy")(tags, unambiguous, no_weights, 0)
    # Each pass makes one update for each word that is not looked up.
    looked_up = json.loads(_json_mapper(java).writeValueAsString(unambiguous))
    words = chain.from_iterable(treebank.columns["tokens"])
    updates = _PASSES * max(sum(word.lower() not in looked_up for word in words), 1)
    with progress("Learning the tagger's weights", lambda: learner.getUpdateIterations() / updates):
        return approach.trainPerceptron(_PASSES, learner, sentences, unambiguous)


def _java_model(spark: SparkSession, perceptron: Perceptron) -> Any:
    """Spark NLP's PerceptronModel with these weights."""
    java = jvm.classes(spark)
    scala_map = java.java.lang.Class.forName("scala.collection.immutable.Map")
    averaged = getattr(java, f"{_PACKAGE}.AveragedPerceptron")(
        jvm.array(spark, java.java.lang.String, perceptron.tags),
        _json_mapper(java).readValue(json.dumps(perceptron.unambiguous), scala_map),
        _json_mapper(java).readValue(json.dumps(perceptron.weights), scala_map),
    )
    model = getattr(java, TAGGER_CLASS)().setModel(averaged).setOutputCol("tag")
    return model.setInputCols(jvm.array(spark, java.java.lang.String, ["document", "token"]))


def _json_mapper(java: Any) -> Any:
    """As JSON, a table crosses between the JVM and Python in one call. ASCII carries half an emoji too."""
    jackson = java.com.fasterxml.jackson
    mapper = jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
    return mapper.configure(jackson.core.JsonGenerator.Feature.ESCAPE_NON_ASCII, True)
