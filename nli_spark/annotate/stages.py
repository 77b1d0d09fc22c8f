"""Annotated texts as cached stages."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.essays import essay_stage
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import characters_in, in_blocks
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import Stage, StageCache

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def annotated_essays(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, *, labelled: bool
) -> Stage:
    essays = essay_stage(settings, cache, labelled=labelled)
    seconds = annotator.seconds_for(sum(map(characters_in, essays.batches())))
    if annotator.tagger or runner.is_worth_spark(seconds):
        return annotated_on_spark(
            cache, runner, annotator, "essays", lambda: essays.table(runner.spark), essays.fingerprint
        )

    def split(folder: Location) -> None:
        write_parts(map(annotator.split, in_blocks(essays.batches())), folder / "table")

    return cache.stage("Annotating the essays", [essays.fingerprint, annotator.fingerprint], split)


def annotated_on_spark(
    cache: StageCache,
    runner: Runner,
    annotator: Annotator,
    subject: str,
    read: Callable[[], "DataFrame"],
    source: str,
) -> Stage:
    """`read` gives the texts, and `source` is their fingerprint."""
    from nli_spark.annotate.distributed import finish_table, spread, tag_table

    # The look-up is a stage of its own, so that jobs with and without lemmas share the slow part.
    tagging = replace(annotator, look_up=None)

    def tag(folder: Location) -> None:
        texts = spread(read()) if tagging.layers else read()
        tag_table(tagging, texts).write.parquet((folder / "table").spark_uri)

    def look_up(folder: Location) -> None:
        finish_table(annotator, tagged.table(runner.spark)).write.parquet((folder / "table").spark_uri)

    tagged = cache.stage(f"Annotating the {subject}", [source, tagging.fingerprint], tag)
    if annotator.look_up is None:
        return tagged
    key = [tagged.fingerprint, annotator.fingerprint]
    return cache.stage(f"Looking up words of the {subject}", key, look_up)
