"""From the essays that the settings name to the numbered, annotated corpus that systems train on."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator, prepare_annotator
from nli_spark.annotate.schema import ANNOTATED_SCHEMA, Layer
from nli_spark.annotate.stages import annotated_essays
from nli_spark.corpus.essays import essay_stage
from nli_spark.corpus.essays.labels import some_of
from nli_spark.corpus.trainable import usable_essays
from nli_spark.corpus.words import digest_of_words, lower_case_words
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import SAMPLE_PREFIX, Location
from nli_spark.storage.stages import StageCache

Rows = NDArray[np.int64]

SAMPLE_NOTICE = (
    "The bundled sample is model-written and model-labelled: these scores say nothing about real learners."
)
_METADATA = ("id", "l1", "author", "prompt", "proficiency", "fold", "split", "form")


@dataclass(frozen=True)
class Corpus:
    """Labelled essays, none of them empty, numbered from 0 in the order of their ids."""

    annotated: pa.Table  # of ANNOTATED_SCHEMA, by number
    essays: pd.DataFrame  # by number: id, l1, author, prompt, proficiency, fold, split, words, digest
    labels: tuple[str, ...]  # sorted
    targets: Rows  # each essay's position in `labels`
    groups: Rows  # essays with one author, or one text, share a group and are left out together
    annotator: Annotator
    layers: frozenset[Layer]  # those that every essay has
    fingerprint: str  # of the annotated essays and of everything above
    empty_ids: tuple[str, ...] = ()  # essays that were left out for having no text
    warnings: tuple[str, ...] = ()  # of reading, for a report
    left_out: dict[str, int] = field(default_factory=dict)  # essays that reading left out, by the reason

    def blocks(self) -> list[pa.RecordBatch]:
        """The annotated essays in order, in pieces that suit a task."""
        return list(in_blocks(self.annotated.to_batches()))

    @property
    def words(self) -> int:
        return int(self.essays["words"].sum())


def load_corpus(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    layers: frozenset[Layer],
    *,
    with_test_split: bool = True,
) -> Corpus:
    """Read, check, annotate and number the essays. The labels are checked before the long work."""
    path = str(settings.essays.path)
    read = essay_stage(settings, cache, labelled=True)
    described = describe_essays(read.batches(), with_test_split)
    usable_essays(path, described)
    annotator = prepare_annotator(settings, cache, runner, layers)
    stage = annotated_essays(settings, cache, runner, annotator, labelled=True)
    table = pa.Table.from_batches(stage.batches()).select(ANNOTATED_SCHEMA.names).cast(ANNOTATED_SCHEMA)
    if (described["form"] == "conllu").any():
        # Only the annotated table has such an essay's plain text.
        described = describe_essays(table.to_batches(), with_test_split)
    essays, groups = usable_essays(path, described)
    empty_ids = tuple(described["id"][described["words"] == 0])
    if empty_ids:
        log.warning("%d essays have no words, and are left out: %s", len(empty_ids), some_of(empty_ids))
    if repeats := int(essays["digest"].duplicated().sum()):
        log.warning("%d essays repeat another's text. They are held out together with it.", repeats)
    annotated = table.take(pd.Index(table["id"].to_pylist()).get_indexer(essays["id"])).combine_chunks()
    all_conllu = (essays["form"] == "conllu").all()
    brought = _layers_in_every_row(annotated, layers - annotator.layers if all_conllu else frozenset())
    targets, labels = pd.factorize(essays["l1"], sort=True)
    return Corpus(
        annotated=annotated,
        essays=essays,
        labels=tuple(labels),
        targets=targets.astype(np.int64),
        groups=groups,
        annotator=annotator,
        layers=annotator.layers | brought,
        fingerprint=fingerprint(stage.fingerprint, essays["id"].tolist()),
        empty_ids=empty_ids,
        warnings=tuple(read.details.get("warnings", ())),
        left_out=read.details.get("left_out", {}),
    )


def sample_notice(settings: Settings) -> str | None:
    """What must stand beside any score of the bundled essays."""
    bundled = Location.parse(str(settings.essays.path)).parent == Location.parse(SAMPLE_PREFIX)
    return SAMPLE_NOTICE if bundled else None


def describe_essays(batches: Iterable[pa.RecordBatch], with_test_split: bool = True) -> pd.DataFrame:
    """The columns of `Corpus.essays`, by id, for batches of TEXT_SCHEMA."""
    rows = []
    for batch in batches:
        for essay in batch.select([*_METADATA, "text"]).to_pylist():
            words = lower_case_words(essay.pop("text"))
            rows.append({**essay, "words": len(words), "digest": digest_of_words(words)})
    essays = pd.DataFrame(rows).sort_values("id")
    if with_test_split or not (held_back := essays["split"] == "test").any():
        return essays
    log.info("%d essays of the test split are kept out of training.", held_back.sum())
    return essays[~held_back]


def _layers_in_every_row(annotated: pa.Table, layers: frozenset[Layer]) -> frozenset[Layer]:
    """Essays in CoNLL-U bring layers that the annotator does not make."""
    columns = {layer: annotated["heads" if layer == "syntax" else layer] for layer in layers}
    return frozenset(layer for layer, column in columns.items() if column.null_count == 0)
