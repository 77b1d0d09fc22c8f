"""The ARPA models of each L1's essays, and of all of them pooled."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nli_spark.features.streams import Family, layers_of, stream
from nli_spark.lm.distributed import estimate
from nli_spark.lm.local import estimate_arpa
from nli_spark.lm.spec import ModelSpec
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.settings.lm import Smoothing
from nli_spark.runtime.storage import Location

# A model of more tokens than this is estimated across tasks, and a smaller one inside a single task.
_SMALL_MODEL_TOKENS = 600_000


@dataclass(frozen=True)
class _Model:
    family: Family
    l1: str | None  # None for the pooled essays
    spec: ModelSpec
    file: Location

    def sentences(self, batch: pa.RecordBatch) -> pa.Array:
        own = batch if self.l1 is None else batch.filter(pc.equal(batch["l1"], self.l1))
        return stream(own, self.family).flatten()


def l1_models(
    runtime: Runtime,
    essays: DataFrame,
    key: str,
    l1s: Sequence[str | None],
    families: Sequence[Family],
    smoothing: Smoothing,
) -> dict[Family, list[Location]]:
    """For each family, an unpruned ARPA file for each of `l1s`, where None stands for all essays pooled.

    `essays` is annotated, and `key` is its fingerprint. The files belong to the stage cache.
    """
    names = [_file_name(number, l1) for number, l1 in enumerate(l1s)]

    def build(folders: Mapping[Family, Location]) -> None:
        models = [
            _Model(family, l1, ModelSpec(family.order, smoothing), folder / name)
            for family, folder in folders.items()
            for l1, name in zip(l1s, names, strict=True)
        ]
        scratch = next(iter(folders.values())) / "scratch"
        _estimate(essays.select("l1", *sorted(layers_of(folders))), models, scratch)
        scratch.delete()

    keys = {family: [key, l1s, family.name, family.lowercase, smoothing] for family in families}
    stages = runtime.stages("Building the L1 models", keys, build)
    return {family: [stage.folder / name for name in names] for family, stage in stages.items()}


def copy_models(models: Mapping[Family, Sequence[Location]], folder: Location) -> dict[Family, list[str]]:
    """Copy each family's files into a folder of its own, and return their paths from `folder`."""
    for family, files in models.items():
        for file in files:
            file.copy_to(folder / family.stem / file.name)
    return {family: [f"{family.stem}/{file.name}" for file in files] for family, files in models.items()}


def _file_name(number: int, l1: str | None) -> str:
    if l1 is None:
        return "pooled.arpa"
    return "-".join([f"{number:02}", *re.findall(r"[A-Za-z0-9]+", l1[:40])]) + ".arpa"


def _estimate(essays: DataFrame, models: Sequence[_Model], scratch: Location) -> None:
    sizes = essays.groupBy("l1").agg(F.sum(F.size(F.flatten("tokens")))).collect()
    tokens = {row[0]: row[1] for row in sizes} | {None: sum(row[1] for row in sizes)}
    if small := [model for model in models if tokens[model.l1] <= _SMALL_MODEL_TOKENS]:
        _estimate_small(essays, small, scratch / "small")
    if large := {str(number): model for number, model in enumerate(models) if model not in small}:
        estimate(
            essays,
            lambda batch: {name: model.sentences(batch) for name, model in large.items()},
            {name: model.spec for name, model in large.items()},
            {name: model.file for name, model in large.items()},
            scratch / "large",
        )


def _estimate_small(essays: DataFrame, models: Sequence[_Model], scratch: Location) -> None:
    """All in one Spark job, with the essays of a model sent to one task."""
    l1s = list(dict.fromkeys(model.l1 for model in models))
    owners = [F.when(F.lit(l1 is None) | (F.col("l1") == F.lit(l1)), owner) for owner, l1 in enumerate(l1s)]
    tasks = min(len(l1s), essays.sparkSession.sparkContext.defaultParallelism)
    owned = essays.withColumn("owner", F.explode(F.array_compact(F.array(*owners))))
    files = owned.repartition(tasks, "owner").mapInArrow(
        partial(_estimate_share, models, l1s), "model long, arpa binary"
    )
    # A row group for each model, so that the driver holds one at a time.
    options = {"parquet.block.size": "1", "parquet.page.size.row.check.min": "1"}
    files.write.options(**options).parquet(scratch.spark_uri)
    for part in scratch.children():
        if part.location.name.startswith("part-"):
            with part.location.reading() as path, pq.ParquetFile(path) as table:
                for row in table.iter_batches(batch_size=1):
                    models[row["model"][0].as_py()].file.write_bytes(row["arpa"][0].as_py())


def _estimate_share(
    models: Sequence[_Model], l1s: Sequence[str | None], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    received = list(batches)
    for number, model in enumerate(models):
        own = [batch.filter(pc.equal(batch["owner"], l1s.index(model.l1))) for batch in received]
        if any(len(batch) for batch in own):
            arpa = estimate_arpa(pa.concat_arrays([model.sentences(batch) for batch in own]), model.spec)
            yield pa.record_batch({"model": [number], "arpa": [arpa]})
