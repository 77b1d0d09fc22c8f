"""Training Spark NLP's perceptron, and trimming it for speed.

Tagging takes time in proportion to the weights that a word's features have, so both measures below cut those.
Together they cost 0.3 points of accuracy on EWT's development set.
"""

import json
from itertools import chain
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate.tagger_folder import TAGGER_CLASS
from nli_spark.annotate.udfs import annotation
from nli_spark.corpus.treebank import Treebank
from nli_spark.progress import progress
from nli_spark.spark import jvm
from nli_spark.spark.jars import require_spark_nlp

_PACKAGE = TAGGER_CLASS.rpartition(".")[0]
_PASSES = 5  # as Spark NLP has it
# A word that the treebank has this often, with one tag in this share of cases, is tagged by look-up.
_MIN_COUNT_TO_LOOK_UP = 5
_MIN_SHARE_TO_LOOK_UP = 0.95
# An update moves a weight by 1. A smaller average is what a single update, or ones that cancel, leave behind.
_MIN_WEIGHT = 1.0
# In a smaller treebank, single updates are much of what was learned.
MIN_WORDS_TO_TRIM = 100_000
# The steps of training are no public interface, so they are taken apart only where that is tested.
RELEASES_WITH_KNOWN_STEPS = ("5.5.3",)


def train_perceptron(spark: SparkSession, treebank: Treebank) -> Any:
    """A PerceptronModel. Its training runs on the driver, and shuffles with no seed."""
    from sparknlp.annotator import PerceptronModel

    version = require_spark_nlp(spark)
    sentences = pd.DataFrame({name: treebank.columns[name] for name in ("tokens", "tags")})
    tagged = F.zip_with("tokens", "tags", lambda word, tag: annotation("pos", tag, word=word))
    # Training reads the tags' column alone, but checks that the other two are there.
    table = spark.createDataFrame(sentences, "tokens array<string>, tags array<string>").select(
        *(tagged.alias(kind, metadata={"annotatorType": kind}) for kind in ("document", "token", "pos"))
    )
    table = table.coalesce(1)
    perceptron = _fitted_in_steps(table, treebank) if version in RELEASES_WITH_KNOWN_STEPS else _fitted(table)
    java = jvm.classes(spark)
    if sentences["tokens"].map(len).sum() >= MIN_WORDS_TO_TRIM:
        perceptron = _trimmed(java, perceptron)
    model = PerceptronModel(java_model=getattr(java, TAGGER_CLASS)().setModel(perceptron))
    return model.setInputCols("document", "token").setOutputCol("tag")


def _fitted(table: DataFrame) -> Any:
    """By the JVM's PerceptronApproach, since its Python wrapper lacks the two thresholds."""
    spark = table.sparkSession
    java = jvm.classes(spark)
    approach = getattr(java, f"{_PACKAGE}.PerceptronApproach")()
    approach.setInputCols(jvm.array(spark, java.java.lang.String, ["document", "token"]))
    approach.setOutputCol("tag").setPosColumn("pos")
    approach.setFrequencyThreshold(_MIN_COUNT_TO_LOOK_UP).setAmbiguityThreshold(_MIN_SHARE_TO_LOOK_UP)
    with progress("Learning the tagger's weights"):
        return approach.fit(jvm.java_table(table)).getModel()


def _fitted_in_steps(table: DataFrame, treebank: Treebank) -> Any:
    """The steps of PerceptronApproach.fit, which itself would not tell how far it is."""
    spark = table.sparkSession
    java = jvm.classes(spark)
    approach = getattr(java, f"{_PACKAGE}.PerceptronApproach")()
    sentences = approach.generatesTagBook(jvm.java_table(table))
    tag_book = approach.buildTagBook(sentences, _MIN_COUNT_TO_LOOK_UP, _MIN_SHARE_TO_LOOK_UP)
    tags = list(dict.fromkeys(chain.from_iterable(treebank.columns["tags"])))
    no_weights = java.scala.collection.mutable.HashMap()
    learner = getattr(java, f"{_PACKAGE}.TrainingPerceptronLegacy")(
        jvm.array(spark, java.java.lang.String, tags), tag_book, no_weights, 0
    )
    # Each pass makes one update for each word that is not looked up.
    looked_up = json.loads(_json_mapper(java).writeValueAsString(tag_book))
    words = chain.from_iterable(treebank.columns["tokens"])
    updates = _PASSES * max(sum(word.lower() not in looked_up for word in words), 1)
    with progress("Learning the tagger's weights", lambda: learner.getUpdateIterations() / updates):
        return approach.trainPerceptron(_PASSES, learner, sentences, tag_book)


def _json_mapper(java: Any) -> Any:
    """As JSON, a table crosses between the JVM and Python in one call."""
    jackson = java.com.fasterxml.jackson
    return jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())


def _trimmed(java: Any, perceptron: Any) -> Any:
    mapper = _json_mapper(java)
    large = {
        feature: kept
        for feature, weights in json.loads(mapper.writeValueAsString(perceptron.featuresWeight())).items()
        if (kept := {tag: weight for tag, weight in weights.items() if abs(weight) >= _MIN_WEIGHT})
    }
    scala_map = java.java.lang.Class.forName("scala.collection.immutable.Map")
    return perceptron.copy(
        perceptron.tags(), perceptron.taggedWordBook(), mapper.readValue(json.dumps(large), scala_map)
    )
