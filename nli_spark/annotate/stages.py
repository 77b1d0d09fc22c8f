"""The annotated essays and the annotated background, as cached stages."""

from typing import Any

from pyspark.sql import DataFrame

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.background import background_texts
from nli_spark.corpus.essays import essay_stage
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.stages import Stage
from nli_spark.runtime.storage import Location


def annotated_essays(runtime: Runtime, annotator: Annotator, *, labelled: bool) -> Stage:
    essays = essay_stage(runtime, labelled=labelled)

    def build(folder: Location) -> None:
        _write(annotator, essays.table(runtime.spark), folder)

    return runtime.stage("Annotating the essays", [essays.fingerprint, annotator.fingerprint], build)


def annotated_background(runtime: Runtime, annotator: Annotator) -> Stage:
    texts, source = background_texts(runtime)

    def build(folder: Location) -> None:
        _write(annotator, texts, folder)

    return runtime.stage("Annotating the background", [source, annotator.fingerprint], build)


def _write(annotator: Annotator, texts: DataFrame, folder: Location) -> Any:
    cores = texts.sparkSession.sparkContext.defaultParallelism
    if annotator.layers and texts.rdd.getNumPartitions() < cores:
        texts = texts.repartition(cores)
    annotator.annotate(texts).write.parquet((folder / "table").spark_uri)
