"""Annotation with Spark NLP."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate import rules
from nli_spark.annotate.forms import PASSAGES
from nli_spark.annotate.jars import SPARK_NLP_VERSION, add_jars
from nli_spark.annotate.lexicon import Lexicon
from nli_spark.annotate.schema import Layer
from nli_spark.annotate.tagger import Tagger
from nli_spark.annotate.udfs import annotate, document, java_object
from nli_spark.runtime.shipping import Shipped
from nli_spark.runtime.storage import Location

TAGGER_FOLDER = "tagger"
# The sentence detector uses these characters as marks of its own, and would turn them into punctuation.
_RESERVED = "[╔╞╟╤╥╦\uf050-\uf057]"


@dataclass(frozen=True)
class SparkNlpEngine:
    spark: SparkSession
    language: str
    layers: frozenset[Layer]
    tagger: Tagger | None

    @property
    def description(self) -> dict[str, Any]:
        tagger = self.tagger.fingerprint if self.tagger else None
        return {"name": "spark-nlp", "version": SPARK_NLP_VERSION, "tagger": tagger}

    def fill(self, texts: DataFrame) -> DataFrame:
        sentences = F.flatten(F.transform(PASSAGES, self._sentences))
        texts = texts.withColumn("tokens", F.coalesce("tokens", F.transform(sentences, self._tokens)))
        if self.tagger is None:
            return texts
        texts = texts.withColumn("tags", F.coalesce("tags", F.transform("tokens", self.tagger.tag)))
        looked_up = self.layers & self.tagger.lexicon.layers
        return _look_up(texts, self.tagger.lexicon, looked_up) if looked_up else texts

    def save(self, folder: Location) -> None:
        if self.tagger:
            self.tagger.save(folder / TAGGER_FOLDER)

    def _sentences(self, passage: Column) -> Column:
        return annotate(self._detector, document(F.regexp_replace(passage, _RESERVED, "\ufffd")))["result"]

    def _tokens(self, sentence: Column) -> Column:
        return annotate(self._tokenizer, document(sentence))["result"]

    @cached_property
    def _detector(self) -> Any:
        from sparknlp.annotator import SentenceDetector

        add_jars(self.spark)
        detector = SentenceDetector().setCustomBounds([rules.sentence_end(self.language)])
        return java_object(detector.setUseCustomBoundsOnly(True).setCustomBoundsStrategy("append"))

    @cached_property
    def _tokenizer(self) -> Any:
        from sparknlp.annotator import RegexMatcher

        add_jars(self.spark)
        matcher = RegexMatcher().setRules([f"{rules.token(self.language)}\ttoken"]).setDelimiter("\t")
        nothing = self.spark.range(0).select(
            document(F.lit("")).alias("document", metadata={"annotatorType": "document"})
        )
        return java_object(matcher.setInputCols("document").setOutputCol("token").fit(nothing))


def _look_up(texts: DataFrame, lexicon: Lexicon, layers: frozenset[Layer]) -> DataFrame:
    shipped = Shipped(texts.sparkSession, "lexicon", lexicon.model_dump_json(), Lexicon.model_validate_json)

    def look_up(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        entries = {"coarse_tags": shipped.get().coarse_tag, "lemmas": shipped.get().lemma}
        for batch in batches:
            for layer in layers:
                rows = zip(batch[layer], batch["tokens"], batch["tags"], strict=True)
                values = [
                    given.as_py()
                    or [
                        list(map(entries[layer], *pair))
                        for pair in zip(words.as_py(), tags.as_py(), strict=True)
                    ]
                    for given, words, tags in rows
                ]
                index = batch.schema.get_field_index(layer)
                batch = batch.set_column(index, layer, pa.array(values, batch[layer].type))
            yield batch

    return texts.mapInArrow(look_up, texts.schema)
