"""N-gram models of annotated texts: ARPA files that KenLM scores, or leave-one-out with no file written."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.corpus import Corpus, Rows
from nli_spark.features.cross_entropy import Floats, cross_entropies, kenlm_scores
from nli_spark.features.streams import Family, ModelFiles, layers_of, stream
from nli_spark.lm.estimation import estimate
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.loading import KenlmModels
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.settings.lm import Smoothing
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, cached_arrays
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts
from nli_spark.storage.stages import StageCache

POOLED_NAME = "pooled.arpa"
# A whole corpus reaches most of a model, so cutting one down to it pays only for a very large one.
_LARGEST_WHOLE_MODEL = 512 << 20


def members_of(rows: Rows, targets: Rows, labels: int, *, pooled: bool) -> list[Rows]:
    """Which of these essays make up each L1's model, and then, if it is wanted, the model of them all."""
    by_l1 = [rows[targets[rows] == target] for target in range(labels)]
    return [*by_l1, rows] if pooled else by_l1


@dataclass(frozen=True)
class TrainingTexts:
    """The texts of one or more models, in a folder of Parquet parts."""

    table: Location
    fingerprint: str
    columns: Sequence[str]  # those that `divide` reads
    file_names: Sequence[str]  # one for each model
    # A batch's annotated texts for each model.
    divide: Callable[[pa.RecordBatch], Sequence[pa.RecordBatch]] = lambda batch: [batch]


def arpa_models(
    cache: StageCache,
    runner: Runner,
    title: str,
    texts: TrainingTexts,
    families: Sequence[Family],
    smoothing: Smoothing,
    threshold: int = 0,
) -> dict[Family, list[Location]]:
    """Each family's ARPA files, in the cache. Bigrams and longer must occur over `threshold` times."""

    def build(folders: Mapping[Family, Location]) -> None:
        specs, targets = {}, {}
        for family, folder in folders.items():
            spec = ModelSpec(family.order, smoothing, prune=(0, threshold)[: family.order])
            for name in texts.file_names:
                specs[f"{family.stem}/{name}"] = spec
                targets[f"{family.stem}/{name}"] = folder / name

        def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            by_file = texts.divide(batch)
            sentences = (stream(own, family).flatten() for family in folders for own in by_file)
            return dict(zip(specs, sentences, strict=True))

        with cache.scratch() as scratch:
            estimate(runner, texts.table, streams, specs, targets, scratch, texts.columns)

    shared = [texts.fingerprint, texts.file_names, smoothing, threshold]
    stages = cache.stages(title, {family: [shared, vars(family)] for family in families}, build)
    return {family: [stage.folder / name for name in texts.file_names] for family, stage in stages.items()}


def l1_models(
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    families: list[Family],
    smoothing: Smoothing,
    pooled: bool,
) -> dict[Family, list[Location]]:
    """For each family, a file for each L1, such as 03-German.arpa, and with `pooled` one of all essays."""
    words = (re.findall(r"[A-Za-z0-9]+", label[:40]) for label in corpus.labels)
    names = ["-".join([f"{number:02}", *own]) + ".arpa" for number, own in enumerate(words)]
    if pooled:
        names.append(POOLED_NAME)
    models = members_of(np.arange(len(corpus.targets)), corpus.targets, len(corpus.labels), pooled=pooled)
    divide = corpus.with_numbers(lambda batch, rows: [batch.filter(np.isin(rows, own)) for own in models])
    key = fingerprint(corpus.fingerprint, models)
    texts = TrainingTexts(corpus.table, key, ["id", *layers_of(families)], names, divide)
    return arpa_models(cache, runner, "Building the L1 models", texts, families, smoothing)


def map_with_kenlm(
    runner: Runner,
    work: Callable[[KenlmModels, pa.RecordBatch], pa.RecordBatch],
    annotated: Location,
    target: Location,
    schema: pa.Schema,
    files: ModelFiles,
) -> None:
    """As `runner.map_table`, for `work` that scores annotated essays with these files."""
    from nli_spark.lm.scoring import map_with_models  # It imports PySpark, as no small job should.

    def streams(batch: pa.RecordBatch) -> dict[Family, pa.Array]:
        return {family: stream(batch, family) for family in files}

    map_with_models(runner, work, annotated, target, schema, streams, files, _LARGEST_WHOLE_MODEL)


def kenlm_entropies(
    cache: StageCache, runner: Runner, corpus: Corpus, models: Mapping[Family, Location]
) -> dict[Family, Floats]:
    """Each essay's H(t, MG), under each family's background model. On Spark the models are broadcast."""

    def compute(families: list[Family]) -> list[Arrays]:
        files = {family: [models[family]] for family in families}
        schema = pa.schema([("id", pa.string()), *((family.stem, pa.float64()) for family in families)])

        def score(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [cross_entropies(scores)[:, 0] for scores in kenlm_scores(batch, files, kenlm).values()]
            return pa.record_batch([batch["id"], *columns], schema)

        with cache.scratch() as scratch:
            map_with_kenlm(runner, score, corpus.table, scratch / "table", schema, files)
            scored = pa.Table.from_batches(read_parts(scratch / "table")).to_pandas().set_index("id")
        return [{"H": scored.loc[corpus.essays["id"], family.stem].to_numpy()} for family in families]

    keys = {family: [corpus.fingerprint, vars(family), checksum(file)] for family, file in models.items()}
    stored = cached_arrays(cache, "Scoring against the background", keys, compute)
    return {family: arrays["H"] for family, arrays in stored.items()}


class Round(NamedTuple):
    """Some models, and the essays to score under each of them, all by number."""

    models: Sequence[Rows]  # the essays that each is made of
    scored: Rows
    groups: Rows  # of all essays; one is scored with its whole group taken out of the model


def leave_one_out(
    runner: Runner,
    table: Location,
    ids: Sequence[str],
    rounds: Sequence[Round],
    families: Sequence[Family],
    smoothing: Smoothing,
) -> dict[Family, Floats]:
    """For each family, H as rounds x essays x models. It is NaN where a round does not score an essay.

    `ids` finds the essays in `table`. Each of the cluster's cores has a task, which reads their tokens,
    indexes their n-grams, and does an equal share of all the rounds' scoring.
    """
    numbers = np.repeat(np.arange(len(rounds)), [len(each.scored) for each in rounds])
    # A group's essays stay side by side, so that its counts are subtracted once.
    rows = np.concatenate([each.scored[each.groups[each.scored].argsort()] for each in rounds])

    def of_family(essays: list[pa.RecordBatch], family: Family, share: Rows) -> Floats:
        counted = CountedTexts(pa.chunked_array([stream(batch, family) for batch in essays]), family.order)
        found = []
        for number in np.unique(numbers[share]):
            models, _, groups = rounds[number]
            scored = rows[share][numbers[share] == number]
            by_model = (counted.score(members, groups, smoothing, scored) for members in models)
            found.append(np.hstack(list(map(cross_entropies, by_model))))
        return np.vstack(found)

    def task(layers: pa.Table, share: Rows) -> list[Floats]:
        essays = layers.take(pc.index_in(pa.array(ids), layers["id"])).to_batches(max_chunksize=1000)
        return [of_family(essays, family, share) for family in families]

    # In this process there is one task, since threads would hold an index each, and take turns.
    shares = np.array_split(np.arange(len(rows)), min(runner.cores, len(rows)) if runner.on_spark else 1)
    by_task = runner.map_whole(task, table, ["id", *layers_of(families)], shares)
    entropies = np.full((len(families), len(rounds), len(ids), len(rounds[0].models)), np.nan)
    entropies[:, numbers, rows] = np.concatenate(by_task, axis=1)
    return dict(zip(families, entropies, strict=True))
