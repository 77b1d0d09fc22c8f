"""The ARPA models of each L1's essays, and of all of them pooled."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.model_sets import describe_files
from nli_spark.features.stored_models import background_reference
from nli_spark.features.streams import Family, layers_of, stream
from nli_spark.lm.local import estimate_arpa
from nli_spark.lm.spec import ModelSpec
from nli_spark.settings import Settings
from nli_spark.settings.lm import Smoothing
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

# A model of more symbols than this is estimated across tasks, and a smaller one inside a single task.
_SMALL_MODEL_SYMBOLS = 3_600_000
_SYMBOLS_A_SECOND = 1_500_000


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
    cache: StageCache,
    runner: Runner,
    essays: pa.Table,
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
        _estimate(runner, essays.select(["l1", *sorted(layers_of(folders))]), models, scratch)
        scratch.delete()

    keys = {family: [key, l1s, family.name, family.lowercase, smoothing] for family in families}
    stages = cache.stages("Building the L1 models", keys, build)
    return {family: [stage.folder / name for name in names] for family, stage in stages.items()}


def keep_models(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    families: Sequence[Family],
    background: Mapping[Family, Location] | None,
    folder: Location,
    *,
    pooled: bool,
) -> dict[str, Any]:
    """Each L1's models, then the background's or, with `pooled`, all essays' in its place. Returns JSON."""
    cross_entropy_settings, background = settings.cross_entropy, background or {}
    l1s = (*corpus.labels, None) if pooled and len(background) < len(families) else corpus.labels
    models = l1_models(
        cache, runner, corpus.annotated, corpus.fingerprint, l1s, families, cross_entropy_settings.smoothing
    )
    reference, referred_to = background_reference(cross_entropy_settings, families)
    for family, file in background.items():
        models[family] = models[family][: len(corpus.labels)] + ([] if family in referred_to else [file])
    return {
        "families": describe_files(copy_models(models, folder)),
        "smoothing": cross_entropy_settings.smoothing,
        "background_reference": reference,
    }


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


def _estimate(runner: Runner, essays: pa.Table, models: Sequence[_Model], scratch: Location) -> None:
    own = {
        l1: essays if l1 is None else essays.filter(pc.equal(essays["l1"], l1))
        for l1 in {model.l1 for model in models}
    }
    words = {l1: len(pc.list_flatten(table["tokens"], recursive=True)) for l1, table in own.items()}
    symbols = {model: words[model.l1] * model.family.symbols_in_a_word for model in models}
    small = [model for model in models if symbols[model] <= _SMALL_MODEL_SYMBOLS]
    tasks = [(model, own[model.l1].select([model.family.layer])) for model in small]
    seconds = sum(symbols[model] for model in small) / _SYMBOLS_A_SECOND
    for model, arpa in zip(small, runner.map(_estimate_small, tasks, seconds), strict=True):
        model.file.write_bytes(arpa)
    if large := {str(number): model for number, model in enumerate(models) if model not in small}:
        from nli_spark.lm.distributed import estimate

        estimate(
            runner.data_frame(essays, scratch / "essays"),
            lambda batch: {name: model.sentences(batch) for name, model in large.items()},
            {name: model.spec for name, model in large.items()},
            {name: model.file for name, model in large.items()},
            scratch / "large",
        )


def _estimate_small(task: tuple[_Model, pa.Table]) -> bytes:
    model, essays = task
    sentences = [stream(batch, model.family).flatten() for batch in essays.to_batches()]
    return estimate_arpa(pa.concat_arrays(sentences), model.spec)
