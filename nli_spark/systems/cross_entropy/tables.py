"""The corpus's entropies under the L1s' models and the background's, as cached stages."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.background_entropies import background_entropies
from nli_spark.features.cross_entropy import Table, entropies
from nli_spark.features.leave_one_out import Design, ModelKind, leave_one_out
from nli_spark.features.streams import Family
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Split

_TABLES_NAME = "tables.npz"


def entropy_tables(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    splits: Sequence[Split],
    families: Sequence[Family],
    background: Mapping[Family, Location],
) -> list[list[Table]]:
    """By split and family: H of the training and then the test essays, under each L1 and the background."""
    pairs = [(split.train, split.test) for split in splits]
    design = Design(corpus.targets, corpus.groups, pairs, pooled=len(background) < len(families))
    tables = _leave_one_out(settings, cache, runner, corpus, design, families)
    for family, general in background_entropies(cache, runner, corpus, background).items():
        tables[family] = [
            np.hstack([own[:, : len(corpus.labels)], general[np.concatenate(pair)]])
            for own, pair in zip(tables[family], pairs, strict=True)
        ]
    return [[tables[family][number] for family in families] for number in range(len(splits))]


def _leave_one_out(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    design: Design,
    families: Sequence[Family],
) -> dict[Family, list[Table]]:
    def build(folders: Mapping[ModelKind, Location]) -> None:
        for kind, tables in leave_one_out(runner, corpus.annotated, design, list(folders), entropies).items():
            save_arrays(folders[kind] / _TABLES_NAME, {str(n): table for n, table in enumerate(tables)})

    kinds = [ModelKind(family, settings.cross_entropy.smoothing) for family in families]
    keys = {kind: [corpus.fingerprint, vars(design), asdict(kind)] for kind in kinds}
    stages = cache.stages("Scoring by leave-one-out", keys, build)
    return {
        kind.family: list(load_arrays(stage.folder / _TABLES_NAME).values()) for kind, stage in stages.items()
    }
