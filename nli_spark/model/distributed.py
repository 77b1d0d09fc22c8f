"""A scorer on Spark: shipped to each worker once, and called in one Arrow UDF."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from nli_spark.annotate.distributed import with_tags
from nli_spark.annotate.schema import ANNOTATION_FIELDS
from nli_spark.features.streams import stream
from nli_spark.lm.loading import KenlmModels
from nli_spark.lm.scoring import with_models
from nli_spark.model.scorer import TOO_LONG, Preparer, Scorer
from nli_spark.model.verdicts import VERDICT_SCHEMA
from nli_spark.spark.jvm import from_arrow_schema
from nli_spark.spark.shipping import Shipped
from nli_spark.storage.batches import in_blocks


def with_answers(scorer: Scorer, texts: DataFrame) -> DataFrame:
    """Keep every row and column of a table of texts, and add those of VERDICT_SCHEMA."""
    preparer, kept = scorer.preparer, texts.columns
    tagger = preparer.annotator.tagger
    schema = StructType([*texts.schema, *from_arrow_schema(VERDICT_SCHEMA)])
    files = scorer.classifier.kenlm_files
    is_prepared = tagger is not None

    def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        essays = batch if is_prepared else preparer.prepare(batch)
        return {family.stem: stream(essays, family) for family in files}

    def scored(group: DataFrame, kenlm: KenlmModels) -> DataFrame:
        shipped = Shipped(texts.sparkSession, "scorer", replace(scorer, kenlm=kenlm), lambda content: content)

        def answer_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for block in in_blocks(batches):
                answers = shipped.get().answer(block) if is_prepared else shipped.get().answers(block)
                yield pa.record_batch([*block.select(kept).columns, *answers.columns], names=schema.names)

        return group.mapInArrow(answer_blocks, schema)

    if tagger:
        texts = with_tags(_prepared(preparer, texts), tagger)
    return with_models(texts, streams, {family.stem: own for family, own in files.items()}, scored)


def _prepared(preparer: Preparer, texts: DataFrame) -> DataFrame:
    shipped = Shipped(texts.sparkSession, "preparer", preparer, lambda content: content)
    schema = StructType([*texts.schema, *from_arrow_schema(pa.schema([TOO_LONG, *ANNOTATION_FIELDS]))])
    return texts.mapInArrow(lambda batches: map(shipped.get().prepare, in_blocks(batches)), schema)
