"""The folder of `build_l1_models`, and the table of features that `score_essays` makes with it.

The folder has the ARPA files, the annotator, and in `essays/` the `l1`, `author`, `digest` and layers of each
essay. KenLM scores new essays, and leave-one-out those whose text or author is in the models.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.annotator import load_annotator
from nli_spark.annotate.corpus import Rows, load_corpus
from nli_spark.annotate.stages import annotated_essays
from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import ANNOTATED_SCHEMA
from nli_spark.corpus.trainable import writer_groups
from nli_spark.corpus.words import text_digest
from nli_spark.features.background import Background, annotation_record
from nli_spark.features.cross_entropy import (
    STATISTICS,
    Floats,
    cross_entropies,
    feature_matrix,
    kenlm_scores,
    text_statistics,
)
from nli_spark.features.l1_models import POOLED_NAME, LanguageModels, Round, TrainingTexts, members_of
from nli_spark.features.stored_models import copy_models, locate_files
from nli_spark.features.streams import Family, layers_of, usable_families, wanted_layers
from nli_spark.lm.loading import KenlmModels, require_loadable
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import Output, open_output, publish
from nli_spark.storage.parts import read_parts, write_parts
from nli_spark.storage.stages import StageCache

_KIND = "L1 models"
_IDENTITY = ("id", "author", "digest")
_METADATA = ("id", "l1", "author", "prompt", "proficiency", "fold", "split")


def build_l1_models(
    settings: Settings, cache: StageCache, runner: Runner, out: Location
) -> tuple[tuple[str, ...], list[Family]]:
    """Publish the folder. Returns its L1s and its families."""
    layers, smoothing = wanted_layers(settings.cross_entropy), settings.cross_entropy.smoothing
    with publish(out, _KIND, checksums=True) as draft:
        corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
        families = usable_families(settings.cross_entropy, corpus.layers)
        models = LanguageModels(cache, runner, smoothing).of_l1s(corpus, families, pooled=False)

        def kept(batch: pa.RecordBatch, rows: Rows) -> pa.RecordBatch:
            return _with_digests(batch).select(["l1", "author", "digest", *layers_of(families)])

        write_parts(map(corpus.with_numbers(kept), read_parts(corpus.table)), draft.folder / "essays")
        draft.details.update(
            labels=corpus.labels,
            families=copy_models(models, draft.folder),
            smoothing=smoothing,
            annotator=corpus.annotator.save(draft.folder / "annotator"),
            annotation=annotation_record(corpus.annotator, settings),
        )
    return corpus.labels, families


def write_features(
    settings: Settings, cache: StageCache, runner: Runner, l1_folder: Location, target: Location
) -> tuple[int, int]:
    """Write a row for each essay. Returns how many there are, and how many of them the L1 models hold."""
    l1 = open_output(l1_folder, _KIND)
    details, lm = l1.details, LanguageModels(cache, runner, l1.details["smoothing"])
    models = locate_files(details["families"], l1.folder)
    families = list(models)
    require_loadable(max(family.order for family in families))
    settings = settings.changed({"cross_entropy.smoothing": lm.smoothing})
    annotator = load_annotator(l1.folder / "annotator", details["annotator"])
    background = Background(settings, cache, runner).models(annotator, families, details["annotation"])
    pooled = [family for family in families if family not in background]
    annotated = annotated_essays(settings, cache, runner, annotator, labelled=False).folder / "table"
    essays = _writers(runner.map_batches(lambda batch: _with_digests(batch).select(_IDENTITY), annotated))
    known, left_out = _left_out(lm, l1, annotated, essays, bool(pooled))

    # The files that KenLM scores the known essays with, and the others. MG is the last of both.
    of_known = {family: [file] for family, file in background.items()}
    of_new = {}
    if len(known) < len(essays):
        texts = TrainingTexts(l1.folder / "essays", l1.fingerprint, layers_of(pooled), [POOLED_NAME])
        general = of_known | lm.estimate("Building the pooled models", texts, pooled)
        of_new = {family: files + general[family] for family, files in models.items()}
    statistics = STATISTICS if settings.cross_entropy.statistics else ()
    names = [f"{family.stem}_{label}" for family in families for label in details["labels"]]
    numbers = [(name, pa.float64()) for name in (*names, *statistics)]
    schema = pa.schema([*map(ANNOTATED_SCHEMA.field, _METADATA), ("left_out", pa.bool_()), *numbers])

    def features(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
        places = known.get_indexer(batch["id"].to_pylist())
        is_known = places >= 0
        found = {family: np.empty((len(batch), len(details["labels"]) + 1)) for family in families}
        for family, entropies in left_out.items():
            found[family][is_known, : entropies.shape[1]] = entropies[places[is_known]]
        for chosen, files in ((is_known, of_known), (~is_known, of_new)):
            for family, scores in kenlm_scores(batch.filter(chosen), files, kenlm).items():
                found[family][chosen, -len(files[family]) :] = cross_entropies(scores)
        values = feature_matrix(found.values(), [text_statistics(batch["tokens"])] if statistics else [])
        columns = [pa.array(column, from_pandas=True) for column in values.T]  # NaN is null
        return pa.record_batch([*batch.select(_METADATA).columns, is_known, *columns], schema)

    with progress("Writing the features"):
        lm.map_table(features, annotated, target, schema, of_new or of_known)
    return len(essays), len(known)


def _left_out(
    lm: LanguageModels, l1: Output, annotated: Location, essays: pd.DataFrame, pooled: bool
) -> tuple[pd.Index, dict[Family, Floats]]:
    """The ids of the essays that the models know, and their entropies without their text and author."""
    stored, labels = l1.folder / "essays", pd.Index(l1.details["labels"])
    members = _writers(batch.select(["l1", "author", "digest"]) for batch in read_parts(stored))
    has_known_author = essays["author"].isin(members["author"].dropna())
    known = essays[has_known_author | essays["digest"].isin(members["digest"])]
    if known.empty:
        return pd.Index([]), {}
    both, ids = pd.concat([members, known]), pd.Index(known["id"])
    train, test = np.split(np.arange(len(both)), [len(members)])
    models = members_of(train, labels.get_indexer(both["l1"]), len(labels), pooled=pooled)
    rounds = [Round(models, test, writer_groups(both))]

    families = list(locate_files(l1.details["families"], l1.folder))
    schema = pa.schema(map(ANNOTATED_SCHEMA.field, layers_of(families)))
    chosen = (own.filter(ids.get_indexer(own["id"].to_pylist()) >= 0) for own in read_parts(annotated))
    layers = (batch.select(schema.names).cast(schema) for batch in chain(read_parts(stored), chosen))
    with lm.cache.scratch() as scratch, progress("Scoring by leave-one-out"):
        write_parts(layers, scratch)
        found = lm.leave_one_out(scratch, None, rounds, families)
    return ids, {family: entropies[test] for family, [entropies] in found.items()}


def _with_digests(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A digest is of the annotated text, so that it is masked alike in the models and in new essays."""
    return batch.append_column("digest", pa.array(map(text_digest, batch["text"].to_pylist()), pa.string()))


def _writers(batches: Iterable[pa.RecordBatch]) -> pd.DataFrame:
    """With one spelling of each author."""
    essays = pd.concat(batch.to_pandas() for batch in batches)
    return essays.assign(author=essays["author"].map(label_key, na_action="ignore"))
