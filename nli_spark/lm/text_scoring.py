"""The scores of a user's files: in this process where they are few plain lines, and otherwise on Spark."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.background.sources import Source, find_sources
from nli_spark.corpus.lines import local_blocks
from nli_spark.corpus.listing import visible_files
from nli_spark.corpus.model_files import BINARY_START
from nli_spark.corpus.numbered_lines import numbered, numbered_on_spark
from nli_spark.corpus.reach import first_bytes, naming_damaged_files, tasks_share_disk, unpacked_bytes
from nli_spark.errors import InputError, ModelError
from nli_spark.lm.loading import KenlmModels
from nli_spark.lm.perplexity import SUMMED, PerplexityScorer, summary
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Half of what one core takes, since this process uses two, and Spark has to move the text as well.
_SECONDS_FOR_A_BYTE = 2.5e-8
_SECONDS_TO_TOKENIZE_A_BYTE = 2e-7
# Each distinct word of a batch is looked up once.
_BATCH_BYTES = 16 << 20
_WHOLE_BYTES_ON_A_CLUSTER = 256 << 20


def score_files(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    root: Location,
    model: Location,
    out: Location,
    scratch: Location,
) -> Any:
    """Write a row for each text into `out`, and return their summary."""
    score_lm_settings = settings.score_lm
    language = settings.annotate.language if score_lm_settings.tokenize else None
    scorer = PerplexityScorer(language, score_lm_settings.lowercase, score_lm_settings.keep_text)
    entry = model.stat()
    if entry is None or entry.is_dir:
        raise ModelError(f"{model} is no file. Give --lm an ARPA file, or a binary model of KenLM's.")
    sources = find_sources(runner, root, visible_files(root, "--text"), scratch, "--text")
    # The system pages a binary model in and out as it needs to.
    model_bytes = 0 if first_bytes(runner, model).startswith(BINARY_START) else unpacked_bytes([entry])
    files = [file for source in sources for file in source.files]
    seconds = unpacked_bytes(files) * (_SECONDS_TO_TOKENIZE_A_BYTE if language else _SECONDS_FOR_A_BYTE)
    is_small = not runner.is_worth_spark(seconds) and model_bytes <= _whole_bytes(settings, workers=1)
    if is_small and root.is_local and all(source.format == "plain" for source in sources):
        return summary(_score_here(scorer, _names(root, sources), files, model, out))
    return summary(
        _score_on_spark(settings, cache, runner, scorer, root, sources, model, model_bytes, out, scratch)
    )


def _names(root: Location, sources: Sequence[Source]) -> dict[str, str]:
    """What ids call each file, by the URI that it is read from, which may be a copy's."""
    return {
        file.location.uri: original.location.relative_to(root) or root.name
        for source in sources
        for file, original in zip(source.files, source.originals, strict=True)
    }


def _whole_bytes(settings: Settings, workers: int | None) -> int:
    """The most ARPA text that a process loads whole. `workers` are on this machine, or None on a cluster."""
    if megabytes := settings.score_lm.whole_megabytes:
        return int(megabytes * 2**20)
    if workers is None:
        return _WHOLE_BYTES_ON_A_CLUSTER
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (2 * workers)


def _score_here(
    scorer: PerplexityScorer, names: dict[str, str], files: Sequence[Entry], model: Location, out: Location
) -> dict[str, Any]:
    with progress("Loading the model"):
        loaded = KenlmModels()[model]
    sums = Counter(dict.fromkeys(("texts", *SUMMED), 0))

    def scored() -> Iterator[pa.RecordBatch]:
        for texts in numbered(local_blocks(files), names):
            scores = scorer.score(loaded, texts)
            sums.update({"texts": len(scores)} | {name: pc.sum(scores[name]).as_py() for name in SUMMED})
            yield scores

    with progress("Scoring"):
        write_parts(scored(), out)
    if not sums["texts"]:
        raise InputError(f"{files[0].location} holds no text. Give another --text.")
    return dict(sums)


def _score_on_spark(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    scorer: PerplexityScorer,
    root: Location,
    sources: Sequence[Source],
    model: Location,
    model_bytes: int,
    out: Location,
    scratch: Location,
) -> dict[str, Any]:
    from pyspark.sql import DataFrame, functions

    from nli_spark.corpus.background.cleaning import Cleaner
    from nli_spark.corpus.background.reading import check_tally, cleaned_texts, describe_broken, new_tally
    from nli_spark.corpus.background.tasks import in_small_tasks

    spark = runner.spark
    tally, tables = new_tally(spark), []
    total_bytes = sum(file.size for source in sources for file in source.files)
    with naming_damaged_files(f"A file of {root}"), ExitStack() as stack:
        for source in sources:
            if source.format == "plain":
                tables.append(
                    numbered_on_spark(spark, source.files, _names(root, sources), scratch / "lines")
                )
                continue
            # Only for documents: its small batches would slow the scoring of lines.
            task_bytes = stack.enter_context(in_small_tasks(spark, total_bytes))
            cleaner = Cleaner(source.format, namespaces=source.namespaces, whole=True)
            documents = cleaned_texts(spark, root, source, cleaner, tally, task_bytes)
            tables.append(documents.selectExpr("id", "cast(null as long) as line", "text"))
        scored = _scored(
            settings, cache, runner, scorer, reduce(DataFrame.unionByName, tables), model, model_bytes
        )
        with progress("Scoring"):
            scored.write.parquet(out.spark_uri)
    if broken := dict(tally.value.broken):
        log.warning("Broken records were skipped: %s.", describe_broken(broken))
    totals = (functions.coalesce(functions.sum(name), functions.lit(0)).alias(name) for name in SUMMED)
    [sums] = spark.read.parquet(out.spark_glob).select(functions.count("*").alias("texts"), *totals).collect()
    check_tally(root, replace(tally.value, articles=sums["texts"]), flag="--text")
    return sums.asDict() | ({"broken_records": broken} if broken else {})


def _scored(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    scorer: PerplexityScorer,
    texts: "DataFrame",
    model: Location,
    model_bytes: int,
) -> "DataFrame":
    from nli_spark.features.own_models import checked_model
    from nli_spark.lm.batches import resized
    from nli_spark.lm.scoring import Limits, with_models
    from nli_spark.spark.jvm import from_arrow_schema
    from nli_spark.spark.shipping import Shipped

    spark = runner.spark
    workers = spark.sparkContext.defaultParallelism if tasks_share_disk(spark) else None
    limits = Limits(whole_bytes=_whole_bytes(settings, workers))
    is_at_hand = workers and model.is_local and model_bytes <= limits.whole_bytes
    file = model if is_at_hand else checked_model(cache, model)

    def scored(group: "DataFrame", models: KenlmModels) -> "DataFrame":
        shipped = Shipped(spark, "language models", models, lambda content: content)

        def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (scorer.score(shipped.get()[file], batch) for batch in resized(batches, _BATCH_BYTES))

        return group.mapInArrow(score, from_arrow_schema(scorer.schema))

    if is_at_hand:
        return scored(texts, KenlmModels())
    return with_models(texts, lambda batch: {"text": scorer.symbols(batch)}, {"text": [file]}, scored, limits)
