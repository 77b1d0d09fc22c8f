"""N-gram models of annotated texts: ARPA files that KenLM scores, or leave-one-out with no file written."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.corpus import Corpus, Rows
from nli_spark.features.cross_entropy import Floats, cross_entropies, kenlm_scores
from nli_spark.features.streams import Family, ModelFiles, layers_of, stream
from nli_spark.lm.estimation import estimate
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.loading import KenlmModels, Work
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import Sentences
from nli_spark.settings.systems import Smoothing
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


class Round(NamedTuple):
    """Some models, and the essays to score under each of them, all by number."""

    models: Sequence[Rows]  # the essays that each is made of
    scored: Rows
    groups: Rows  # of all essays; one is scored with its whole group taken out of the model


@dataclass(frozen=True)
class LanguageModels:
    """Builds the families' models and scores essays with them, where the runner says."""

    cache: StageCache
    runner: Runner
    smoothing: Smoothing

    def estimate(
        self, title: str, texts: TrainingTexts, families: Sequence[Family], threshold: int = 0
    ) -> dict[Family, list[Location]]:
        """Each family's ARPA files, in the cache. Bigrams and longer must occur over `threshold` times."""

        def build(folders: Mapping[Family, Location]) -> None:
            specs, targets = {}, {}
            for family, folder in folders.items():
                spec = ModelSpec(family.order, self.smoothing, prune=(0, threshold)[: family.order])
                for name in texts.file_names:
                    specs[f"{family.stem}/{name}"] = spec
                    targets[f"{family.stem}/{name}"] = folder / name

            def streams(batch: pa.RecordBatch) -> dict[str, Sentences]:
                by_file = texts.divide(batch)
                sentences = (stream(own, family).flatten() for family in folders for own in by_file)
                return dict(zip(specs, map(Sentences.encode, sentences), strict=True))

            with self.cache.scratch() as scratch:
                estimate(self.runner, texts.table, streams, specs, targets, scratch, texts.columns)

        shared = [texts.fingerprint, texts.file_names, self.smoothing, threshold]
        stages = self.cache.stages(title, {family: [shared, vars(family)] for family in families}, build)
        return {family: [own.folder / name for name in texts.file_names] for family, own in stages.items()}

    def of_l1s(self, corpus: Corpus, families: list[Family], pooled: bool) -> dict[Family, list[Location]]:
        """By family: a file for each L1, such as 03-German.arpa, and with `pooled` one of all essays."""
        words = (re.findall(r"[A-Za-z0-9]+", label[:40]) for label in corpus.labels)
        names = ["-".join([f"{number:02}", *own]) + ".arpa" for number, own in enumerate(words)]
        if pooled:
            names.append(POOLED_NAME)
        models = members_of(np.arange(len(corpus.targets)), corpus.targets, len(corpus.labels), pooled=pooled)
        divide = corpus.with_numbers(lambda batch, rows: [batch.filter(np.isin(rows, own)) for own in models])
        key = fingerprint(corpus.fingerprint, models)
        texts = TrainingTexts(corpus.table, key, ["id", *layers_of(families)], names, divide)
        return self.estimate("Building the L1 models", texts, families)

    def map_table(
        self, work: Work, annotated: Location, target: Location, schema: pa.Schema, files: ModelFiles
    ) -> None:
        """As `runner.map_table`, for `work` that scores annotated essays with these files."""
        if not self.runner.on_spark:
            self.runner.map_table(partial(work, KenlmModels()), annotated, target, schema)
            return
        from nli_spark.lm.scoring import map_frame  # These import PySpark, as no small job should.
        from nli_spark.spark.jvm import from_arrow_schema

        def streams(batch: pa.RecordBatch) -> dict[Family, pa.Array]:
            return {family: stream(batch, family) for family in files}

        table = self.runner.spark.read.parquet(annotated.spark_glob)
        scored = map_frame(table, work, from_arrow_schema(schema), streams, files, _LARGEST_WHOLE_MODEL)
        scored.write.parquet(target.spark_uri)

    def background_entropies(self, corpus: Corpus, models: Mapping[Family, Location]) -> dict[Family, Floats]:
        """Each essay's H(t, MG), under each family's background model. On Spark the models are broadcast."""

        def compute(families: list[Family]) -> list[Arrays]:
            files = {family: [models[family]] for family in families}
            schema = pa.schema([("id", pa.string()), *((family.stem, pa.float64()) for family in families)])

            def score(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
                columns = [cross_entropies(own)[:, 0] for own in kenlm_scores(batch, files, kenlm).values()]
                return pa.record_batch([batch["id"], *columns], schema)

            with self.cache.scratch() as scratch:
                self.map_table(score, corpus.table, scratch / "table", schema, files)
                scored = pa.Table.from_batches(read_parts(scratch / "table")).to_pandas().set_index("id")
            return [{"H": scored.loc[corpus.essays["id"], family.stem].to_numpy()} for family in families]

        keys = {family: [corpus.fingerprint, vars(family), checksum(file)] for family, file in models.items()}
        stored = cached_arrays(self.cache, "Scoring against the background", keys, compute)
        return {family: arrays["H"] for family, arrays in stored.items()}

    def leave_one_out(
        self, table: Location, ids: Sequence[str] | None, rounds: Sequence[Round], families: Sequence[Family]
    ) -> dict[Family, Floats]:
        """For each family, H as rounds x essays x models. It is NaN where a round does not score an essay.

        `ids` finds the essays in `table`; with None, its rows are the essays. Each of the cluster's cores has
        a task, which reads their tokens, indexes their n-grams, and does an equal share of all the scoring.
        """
        runner, smoothing = self.runner, self.smoothing  # A task must not hold the runner.
        numbers = np.repeat(np.arange(len(rounds)), [len(each.scored) for each in rounds])
        # A group's essays stay side by side, so that its counts are subtracted once.
        rows = np.concatenate([each.scored[each.groups[each.scored].argsort()] for each in rounds])

        def of_family(essays: list[pa.RecordBatch], family: Family, share: Rows) -> Floats:
            counted = CountedTexts(pa.chunked_array([stream(own, family) for own in essays]), family.order)
            found = []
            for number in np.unique(numbers[share]):
                models, _, groups = rounds[number]
                scored = rows[share][numbers[share] == number]
                by_model = (counted.score(members, groups, smoothing, scored) for members in models)
                found.append(np.hstack(list(map(cross_entropies, by_model))))
            return np.vstack(found)

        def task(layers: pa.Table, share: Rows) -> list[Floats]:
            essays = layers.take(pc.index_in(pa.array(ids), layers["id"])) if ids else layers
            return [of_family(essays.to_batches(max_chunksize=1000), family, share) for family in families]

        # In this process there is one task, since threads would hold an index each, and take turns.
        shares = np.array_split(np.arange(len(rows)), min(runner.cores, len(rows)) if runner.on_spark else 1)
        by_task = runner.map_whole(task, table, [*layers_of(families), *(["id"] if ids else [])], shares)
        models, _, groups = rounds[0]
        entropies = np.full((len(families), len(rounds), len(groups), len(models)), np.nan)
        entropies[:, numbers, rows] = np.concatenate(by_task, axis=1)
        return dict(zip(families, entropies, strict=True))
