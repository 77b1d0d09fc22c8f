"""Estimating the background's models: most from all its text, and those of tags from a sample."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.stages import (
    annotated_background,
    as_tokens,
    tokenized_background,
)
from nli_spark.corpus.background.tasks import in_small_tasks
from nli_spark.errors import SettingsError
from nli_spark.features.streams import Family, stream
from nli_spark.lm.distributed import estimate
from nli_spark.lm.spec import ModelSpec
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache

_UNPRUNED_TOKENS = 1_000_000
_TOKENS_FOR_EACH_THRESHOLD = 20_000_000


@dataclass(frozen=True)
class Built:
    """Some models, as ARPA files in the stage cache."""

    files: dict[Family, Location]
    tokens: int  # that they were estimated from
    threshold: int  # bigrams and longer that occurred at most this often were dropped


@dataclass(frozen=True)
class _Source:
    """A stage's table, and how to read an annotated batch from it."""

    stage: Stage
    schema: str
    annotated: Callable[[pa.RecordBatch], pa.RecordBatch]


def word_models(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, families: Sequence[Family]
) -> Built:
    """Those of the families that need no tags."""
    tokenized = tokenized_background(settings, cache, runner, annotator)
    tokens, source = tokenized.details, _Source(tokenized, "tokenized string", as_tokens)
    threshold = settings.cross_entropy.background_prune
    threshold = default_threshold(tokens) if threshold is None else threshold
    untagged = [family for family in families if family.layer == "tokens"]
    files = _estimate(settings, cache, runner, "Building the background models", source, untagged, threshold)
    return Built(files, tokens, threshold)


def tag_models(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    annotator: Annotator,
    families: Sequence[Family],
    words: Built,
) -> Built:
    """Those of the families of tags. A model of a few dozen symbols needs far less text than one of words."""
    of_tags = [family for family in families if family.layer == "tags"]
    if not of_tags:
        return Built({}, 0, 0)
    wanted = settings.background.tagged_tokens
    share = 1.0 if wanted == "all" else min(wanted / words.tokens, 1.0)
    source = _Source(
        annotated_background(settings, cache, runner, annotator, share),
        "tags array<array<string>>",
        _as_it_is,
    )
    tokens = words.tokens if share == 1 else _count_tags(settings, cache, runner, source)
    # The same rate of occurrence as the word models ask for.
    threshold = int(words.threshold * share)
    files = _estimate(
        settings, cache, runner, "Building the background models of tags", source, of_tags, threshold
    )
    return Built(files, tokens, threshold)


def default_threshold(tokens: int) -> int:
    """It grows with the text, which keeps a model's size about level."""
    return 0 if tokens <= _UNPRUNED_TOKENS else math.ceil(tokens / _TOKENS_FOR_EACH_THRESHOLD)


def _estimate(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    title: str,
    source: _Source,
    families: Sequence[Family],
    threshold: int,
) -> dict[Family, Location]:
    spark, smoothing, annotated = runner.spark, settings.cross_entropy.smoothing, source.annotated

    def build(folders: Mapping[Family, Location]) -> None:
        if threshold:
            log.info("The background's bigrams and longer must occur over %d times to be kept.", threshold)
        named = {family.name: family for family in folders}

        def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            texts = annotated(batch)
            return {name: stream(texts, family).flatten() for name, family in named.items()}

        specs = {
            name: ModelSpec(family.order, smoothing, (0, threshold)[: family.order])
            for name, family in named.items()
        }
        targets = {name: folders[family] / "background.arpa" for name, family in named.items()}
        scratch = next(iter(folders.values())) / "scratch"
        with in_small_tasks(spark, source.stage.table_bytes):
            estimate(source.stage.table(spark, schema=source.schema), streams, specs, targets, scratch)
        scratch.delete()

    keys = {family: [source.stage.fingerprint, asdict(family), smoothing, threshold] for family in families}
    return {
        family: stage.folder / "background.arpa" for family, stage in cache.stages(title, keys, build).items()
    }


def _count_tags(settings: Settings, cache: StageCache, runner: Runner, sample: _Source) -> int:
    def count(_: Location) -> int:
        table = sample.stage.table(runner.spark, schema=sample.schema)
        [[tags]] = table.selectExpr("sum(size(flatten(tags)))").collect()
        if not tags:
            raise SettingsError(
                f"background.tagged_tokens is {settings.background.tagged_tokens}, "
                "which takes none of the background's texts. Raise it."
            )
        return int(tags)

    return int(cache.stage("Measuring the background sample", sample.stage.fingerprint, count).details)


def _as_it_is(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch
