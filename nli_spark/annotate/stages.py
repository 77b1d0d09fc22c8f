"""The annotated essays and the annotated background, as cached stages."""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.background import background_texts
from nli_spark.corpus.essays import essay_stage
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.stages import Stage
from nli_spark.runtime.storage import Location

_CHARACTERS_WORTH_SPREADING = 50_000
_CHARACTERS_IN_A_TASK = 2_000_000
_MAX_TASKS_OF_A_CORE = 32


def annotated_essays(runtime: Runtime, annotator: Annotator, *, labelled: bool) -> Stage:
    essays = essay_stage(runtime, labelled=labelled)
    return _annotated(runtime, annotator, "essays", lambda: essays.table(runtime.spark), essays.fingerprint)


def annotated_background(runtime: Runtime, annotator: Annotator) -> Stage:
    texts, source = background_texts(runtime)
    return _annotated(runtime, annotator, "background", lambda: texts, source)


def _annotated(
    runtime: Runtime, annotator: Annotator, subject: str, read: Callable[[], DataFrame], source: str
) -> Stage:
    # The look-up is a stage of its own, so that jobs with and without lemmas share the slow part.
    tagging, look_up = replace(annotator, look_up=None), annotator.look_up

    def tag(folder: Location) -> None:
        texts = _spread(read()) if tagging.layers else read()
        tagging.annotate(texts).write.parquet((folder / "table").spark_uri)

    tagged = runtime.stage(f"Annotating the {subject}", [source, tagging.fingerprint], tag)
    if look_up is None:
        return tagged
    return runtime.stage(
        f"Looking up words of the {subject}",
        [tagged.fingerprint, annotator.fingerprint],
        lambda folder: look_up.fill(tagged.table(runtime.spark)).write.parquet((folder / "table").spark_uri),
    )


def _spread(texts: DataFrame) -> DataFrame:
    """Spark sizes tasks for reading. Annotation is far slower, and needs more to keep every core busy."""
    characters = texts.select(F.sum(F.length("text"))).collect()[0][0] or 0
    if characters < _CHARACTERS_WORTH_SPREADING:
        return texts
    cores = texts.sparkSession.sparkContext.defaultParallelism
    return texts.repartition(
        cores * min(1 + characters // (cores * _CHARACTERS_IN_A_TASK), _MAX_TASKS_OF_A_CORE)
    )
