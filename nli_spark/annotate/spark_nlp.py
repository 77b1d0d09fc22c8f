"""Annotation with Spark NLP."""

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate import rules
from nli_spark.annotate.engine import EngineDescription
from nli_spark.annotate.forms import PASSAGES
from nli_spark.annotate.jars import SPARK_NLP_VERSION, add_spark_nlp
from nli_spark.annotate.schema import Layer
from nli_spark.annotate.tagger import Tagger
from nli_spark.annotate.udfs import ColumnFunction, configured_function, document
from nli_spark.runtime.storage import Location

TAGGER_FOLDER = "tagger"
# The sentence detector uses these characters as marks of its own, and would turn them into punctuation.
_RESERVED = "[╔╞╟╤╥╦\uf050-\uf057]"


@dataclass(frozen=True)
class SparkNlpEngine:
    spark: SparkSession
    language: str
    tagger: Tagger | None

    @property
    def layers(self) -> frozenset[Layer]:
        return frozenset({"tokens", "tags"} if self.tagger else {"tokens"})

    @property
    def description(self) -> EngineDescription:
        tagger = self.tagger.fingerprint if self.tagger else None
        return EngineDescription(name="spark-nlp", model=tagger, version=SPARK_NLP_VERSION)

    def fill(self, texts: DataFrame) -> DataFrame:
        sentences = F.flatten(F.transform(PASSAGES, self._sentences))
        texts = texts.withColumn("tokens", F.coalesce("tokens", F.transform(sentences, self._tokens)))
        if self.tagger is None:
            return texts
        return texts.withColumn("tags", F.coalesce("tags", F.transform("tokens", self.tagger.tag)))

    def save(self, folder: Location) -> None:
        if self.tagger:
            self.tagger.save(folder / TAGGER_FOLDER)

    def _sentences(self, passage: Column) -> Column:
        return self._detector(document(F.regexp_replace(passage, _RESERVED, "\ufffd")))["result"]

    def _tokens(self, sentence: Column) -> Column:
        return self._tokenizer(document(sentence))["result"]

    @cached_property
    def _detector(self) -> ColumnFunction:
        from sparknlp.annotator import SentenceDetector

        add_spark_nlp(self.spark)
        detector = SentenceDetector().setCustomBounds([rules.sentence_end(self.language)])
        return configured_function(detector.setUseCustomBoundsOnly(True).setCustomBoundsStrategy("append"))

    @cached_property
    def _tokenizer(self) -> ColumnFunction:
        from sparknlp.annotator import RegexMatcher

        add_spark_nlp(self.spark)
        matcher = RegexMatcher().setRules([f"{rules.token(self.language)}\ttoken"]).setDelimiter("\t")
        nothing = self.spark.range(0).select(
            document(F.lit("")).alias("document", metadata={"annotatorType": "document"})
        )
        return configured_function(matcher.setInputCols("document").setOutputCol("token").fit(nothing))
