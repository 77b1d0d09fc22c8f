"""The table of `score_essays`. KenLM scores new essays, and leave-one-out those that the models have seen."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

from nli_spark.annotate.stages import annotated_essays
from nli_spark.corpus.labels import label_key
from nli_spark.corpus.trainable import writer_groups
from nli_spark.corpus.words import text_digest
from nli_spark.features.background import background_models
from nli_spark.features.cross_entropy import entropies, with_entropies
from nli_spark.features.l1_models import l1_models
from nli_spark.features.leave_one_out import Design, ModelKind, leave_one_out
from nli_spark.features.statistics import STATISTICS, text_statistics
from nli_spark.features.streams import Family, layers_of
from nli_spark.lm.loading import require_loadable
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import as_lists
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.cross_entropy.l1_folder import L1Folder

_METADATA = ("id", "l1", "author", "prompt", "proficiency", "fold", "split")


def feature_table(settings: Settings, cache: StageCache, runner: Runner, folder: L1Folder) -> DataFrame:
    """A row for each essay. The families, the smoothing and the annotator are those of the L1 models."""
    families = list(folder.models)
    require_loadable(max(family.order for family in families))
    settings = settings.changed({"cross_entropy.smoothing": folder.smoothing})
    annotator = folder.annotator()
    background = background_models(settings, cache, runner, annotator, families, folder.annotation)
    pooled = [family for family in families if family not in background]
    annotated = annotated_essays(settings, cache, runner, annotator, labelled=False)
    essays = annotated.table(runner.spark).select(*_METADATA, *sorted(layers_of(families)))

    members = folder.essays()
    known = _known_essays(annotated.batches(), members)
    known_ids = runner.spark.createDataFrame([(essay,) for essay in known["id"].to_pylist()], "id string")
    new = essays.join(known_ids, "id", "left_anti")
    scored = []
    if not new.isEmpty():
        general = {**background, **_pooled_models(cache, runner, folder, pooled)}
        models = {family: [*files, general[family]] for family, files in folder.models.items()}
        scored.append(with_entropies(new, models).withColumn("left_out", F.lit(False)))
    if len(known):
        own = _left_out_entropies(runner, known, members, folder, pooled=bool(pooled))
        scored.append(_with_known(essays, own, folder, background).withColumn("left_out", F.lit(True)))
    table = scored[0].unionByName(scored[1]) if scored[1:] else scored[0]

    columns = [
        _number(F.col(family.stem)[number] - F.element_at(family.stem, -1)).alias(f"{family.stem}_{label}")
        for family in families
        for number, label in enumerate(folder.labels)
    ]
    if settings.cross_entropy.statistics:
        table = _with_statistics(table)
        columns += [
            _number(F.col("statistics")[number]).alias(name) for number, name in enumerate(STATISTICS)
        ]
    return table.select(*_METADATA, "left_out", *columns)


def _known_essays(essays: Iterable[pa.RecordBatch], members: pa.Table) -> pa.Table:
    """Those whose text or author is in the models, with `id` and the members' columns."""
    digests = set(members["digest"].to_pylist())
    authors = set(map(label_key, members["author"].to_pylist())) - {None}
    schema, known = pa.schema([("id", pa.string()), *members.schema]), []
    for batch in essays:
        own_digests = list(map(text_digest, batch["text"].to_pylist()))
        own = zip(own_digests, map(label_key, batch["author"].to_pylist()), strict=True)
        chosen = [digest in digests or author in authors for digest, author in own]
        with_digests = batch.append_column("digest", pa.array(own_digests, pa.string()))
        known.append(with_digests.filter(chosen).select(schema.names).cast(schema))
    return pa.Table.from_batches(known, schema)


def _pooled_models(
    cache: StageCache, runner: Runner, folder: L1Folder, families: list[Family]
) -> dict[Family, Location]:
    if not families:
        return {}
    key = folder.output.fingerprint
    models = l1_models(cache, runner, folder.essays(), key, [None], families, folder.smoothing)
    return {family: file for family, [file] in models.items()}


def _left_out_entropies(
    runner: Runner, known: pa.Table, members: pa.Table, folder: L1Folder, pooled: bool
) -> DataFrame:
    """Each known essay's `id`, and its entropies with its text and author taken out of the models."""
    both = pa.concat_tables([members, known.select(members.column_names)])
    rows = both.select(["l1", "author", "digest"]).to_pandas()
    groups = writer_groups(rows.assign(author=rows["author"].map(label_key, na_action="ignore")))
    train, test = np.split(np.arange(len(both)), [len(members)])
    targets = pd.Index(folder.labels).get_indexer(rows["l1"])
    design = Design(targets, groups, [(train, test)], pooled, test_left_out=True)
    kinds = [ModelKind(family, folder.smoothing) for family in folder.models]
    with progress("Scoring by leave-one-out"):
        tables = leave_one_out(runner, both, design, kinds, entropies)
    own = {f"own_{kind.family.stem}": table[len(train) :].tolist() for kind, [table] in tables.items()}
    schema = ", ".join(["id string", *(f"{name} array<double>" for name in own)])
    return runner.spark.createDataFrame(pd.DataFrame({"id": known["id"].to_pylist(), **own}), schema)


def _with_known(
    essays: DataFrame, own: DataFrame, folder: L1Folder, background: Mapping[Family, Location]
) -> DataFrame:
    """The known essays, with the columns of `with_entropies`."""
    scored = essays.join(own, "id", "inner")
    if background:
        scored = with_entropies(scored, {family: [file] for family, file in background.items()})
    joined = {family.stem: F.col(f"own_{family.stem}") for family in folder.models}
    for family in background:
        joined[family.stem] = F.concat(F.slice(joined[family.stem], 1, len(folder.labels)), family.stem)
    return scored.withColumns(joined).drop(*own.columns[1:])


def _with_statistics(annotated: DataFrame) -> DataFrame:
    """Add `statistics`, an array in the order of STATISTICS."""

    def add(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch.append_column("statistics", as_lists(text_statistics(batch["tokens"])))

    added = StructField("statistics", ArrayType(DoubleType()))
    return annotated.mapInArrow(add, StructType([*annotated.schema, added]))


def _number(value: Column) -> Column:
    """Null where a text has nothing to score."""
    return F.nanvl(value, F.lit(None).cast("double"))
