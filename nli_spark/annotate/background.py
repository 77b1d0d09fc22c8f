"""The background's tokens, and the tags of a sample of it, as cached stages."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.stages import annotated_on_spark
from nli_spark.corpus.background.stage import background_stage, background_texts
from nli_spark.corpus.background.tasks import SMALL_ROW_GROUPS, in_small_tasks
from nli_spark.errors import InputError
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.shipping import Shipped
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache

TOKENIZED_SCHEMA = "tokenized string"
_HASH_VALUES = 2**40


def annotated_background(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, share: float = 1.0
) -> Stage:
    """Each layer of the annotator, for this share of the texts. A smaller share is part of a larger one."""
    texts, source = background_texts(settings, cache, runner)
    if share == 1:
        return annotated_on_spark(cache, runner, annotator, "background", lambda: texts, source)
    seed = settings.seed
    # By a hash, so that neither the order of the files nor their splitting matters.
    sample = texts.where(F.pmod(F.xxhash64(F.lit(seed), "id"), F.lit(_HASH_VALUES)) < share * _HASH_VALUES)
    key = fingerprint(source, share, seed)
    return annotated_on_spark(cache, runner, annotator, "background sample", lambda: sample, key)


def tokenized_background(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator
) -> Stage:
    """A table of TOKENIZED_SCHEMA, with its number of tokens as the details. `as_tokens` reads its batches.

    A text is one string, with a sentence a line and spaces between the tokens. Spark and Parquet move that
    many times faster than a list of lists.
    """
    spark, tokenizer, read = runner.spark, annotator.tokenizer, background_stage(settings, cache, runner)

    def build(folder: Location) -> int:
        shipped = Shipped(spark, "tokenizer", tokenizer, lambda content: content)
        tokens = spark.sparkContext.accumulator(0)

        def tokenize(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for block in in_blocks(batches):
                texts = shipped.get().split(block)["tokens"]
                tokens.add(len(texts.flatten().flatten()))
                lines = pa.ListArray.from_arrays(texts.offsets, pc.binary_join(texts.values, " "))
                yield pa.record_batch({"tokenized": pc.binary_join(lines, "\n")})

        texts = background_texts(settings, cache, runner)[0].select("id", "text", "form")
        with in_small_tasks(spark, read.table_bytes):
            tokenized = texts.mapInArrow(tokenize, TOKENIZED_SCHEMA).where("tokenized != ''")
            tokenized.write.options(**SMALL_ROW_GROUPS).parquet((folder / "table").spark_uri)
        if not tokens.value:
            raise InputError(
                f"The background {settings.background.path} has no words. "
                "Give another --background, or a larger --sample."
            )
        return tokens.value

    return cache.stage("Tokenizing the background", [read.fingerprint, tokenizer.fingerprint], build)


def as_tokens(tokenized: pa.RecordBatch) -> pa.RecordBatch:
    """A batch of TOKENIZED_SCHEMA as the `tokens` column of annotated texts."""
    lines = pc.split_pattern(tokenized["tokenized"], "\n")
    sentences = pc.split_pattern(lines.values, " ")
    return pa.record_batch({"tokens": pa.ListArray.from_arrays(lines.offsets, sentences)})
