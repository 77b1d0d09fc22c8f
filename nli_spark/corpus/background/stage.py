"""The background as a cached table of texts."""

from typing import Any

from pyspark import Accumulator
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.corpus.background.cleaning import Cleaner
from nli_spark.corpus.background.reading import check_tally, cleaned_texts, describe_broken, new_tally
from nli_spark.corpus.background.sources import Source, find_sources
from nli_spark.corpus.background.tasks import SMALL_ROW_GROUPS, in_small_tasks
from nli_spark.corpus.listing import visible_files
from nli_spark.corpus.reach import naming_damaged_files
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache


def background_texts(settings: Settings, cache: StageCache, runner: Runner) -> tuple[DataFrame, str]:
    """`background.path` as TEXT_SCHEMA rows of bounded length, and their fingerprint."""
    stage = background_stage(settings, cache, runner)
    texts = stage.table(runner.spark, schema="id string, text string")
    known = {"id": F.col("id"), "text": F.col("text"), "form": F.lit("raw")}
    columns = (known.get(name, F.lit(None).cast("string")).alias(name) for name in TEXT_SCHEMA.names)
    return texts.select(*columns), stage.fingerprint


def background_stage(settings: Settings, cache: StageCache, runner: Runner) -> Stage:
    background_settings = settings.background
    if background_settings.path is None:
        raise InputError("No background text was given. Name it with --background.")
    root = Location.parse(background_settings.path)
    files = visible_files(root, "--background")
    seed = settings.seed if background_settings.sample < 1 else 0

    def build(folder: Location) -> dict[str, Any]:
        # Before Spark starts, so that a wrong file is refused at once.
        sources = find_sources(runner, root, files, folder / "copies")
        spark = runner.spark
        tally = new_tally(spark)
        for source in sources:
            cleaner = Cleaner(source.format, background_settings.sample, seed, source.namespaces)
            _write_cleaned(spark, root, source, cleaner, tally, folder / "table")
        (folder / "copies").delete()
        check_tally(root, tally.value, background_settings.sample)
        return {"articles": tally.value.articles, "broken": dict(tally.value.broken)}

    listing = [(file.location.uri, file.size, file.modified) for file in files]
    told_of = frozenset(cache.seen)
    stage = cache.stage("Reading the background", [listing, background_settings.sample, seed], build)
    if stage.folder.parent not in told_of:
        log.info("The background has %s articles or lines.", f"{stage.details['articles']:,}")
        if broken := stage.details["broken"]:
            log.warning("Broken records of the background were skipped: %s.", describe_broken(broken))
    return stage


def _write_cleaned(
    spark: SparkSession, root: Location, source: Source, cleaner: Cleaner, tally: Accumulator, to: Location
) -> None:
    total_bytes = sum(file.size for file in source.files)
    suspect = source.files[0].location if len(source.files) == 1 else f"A file of {root}"
    with naming_damaged_files(suspect), in_small_tasks(spark, total_bytes) as split:
        cleaned = cleaned_texts(spark, root, source, cleaner, tally, split)
        cleaned.write.options(**SMALL_ROW_GROUPS).parquet(to.spark_uri, mode="append")
