"""From the essays that the settings name to the numbered, annotated corpus that systems train on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import TypeVar, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator, prepare_annotator
from nli_spark.annotate.stages import annotated_essays
from nli_spark.corpus.labels import some_of
from nli_spark.corpus.schema import ANNOTATED_SCHEMA, METADATA, Layer
from nli_spark.corpus.stage import essay_stage
from nli_spark.corpus.trainable import obstacles, writer_groups
from nli_spark.corpus.treebank import written_text
from nli_spark.corpus.words import digest_of_words, lower_case_words
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import SAMPLE_PREFIX, Location
from nli_spark.storage.parts import read_parts
from nli_spark.storage.stages import Stage, StageCache

Rows = NDArray[np.int64]
Result = TypeVar("Result")

SAMPLE_NOTICE = (
    "The bundled sample is model-written and model-labelled: these scores say nothing about real learners."
)
_KEPT_COLUMNS = ("id", *METADATA, "form")
_DESCRIBED_SCHEMA = pa.schema(
    dict.fromkeys(_KEPT_COLUMNS, pa.string()) | {"words": pa.int64(), "digest": pa.string()}
)


@dataclass(frozen=True)
class Corpus:
    """Labelled essays, none of them empty, numbered from 0 in the order of their ids.

    The driver holds a few values for each essay. The text and its annotation stay in Parquet.
    """

    table: Location  # parts of ANNOTATED_SCHEMA, in any order; they may hold other essays too
    essays: pd.DataFrame  # by number: id, l1, author, prompt, proficiency, fold, split, form, words, digest
    labels: tuple[str, ...]  # sorted
    targets: Rows  # each essay's position in `labels`
    groups: Rows  # essays with one author, or one text, share a group and are left out together
    annotator: Annotator
    layers: frozenset[Layer]  # those that every essay has
    fingerprint: str  # of the annotated essays and of everything above
    empty_ids: tuple[str, ...] = ()  # essays that were left out for having no text
    warnings: tuple[str, ...] = ()  # of reading, for a report
    left_out: dict[str, int] = field(default_factory=dict)  # essays that reading left out, by the reason
    weights: NDArray[np.float64] | None = None  # each essay's sample weight

    @property
    def words(self) -> int:
        return int(self.essays["words"].sum())

    def map_batches(
        self, runner: Runner, function: Callable[[pa.RecordBatch, Rows], Result]
    ) -> Iterator[Result]:
        """`function` of each batch of annotated essays and their numbers, called where the text is."""
        return runner.map_batches(self.with_numbers(function), self.table)

    def map_blocks(
        self, runner: Runner, function: Callable[[pa.RecordBatch], Result]
    ) -> tuple[list[Result], Rows]:
        """`function` of each block of essays, and where each essay is among all those blocks' rows."""

        def of_batch(batch: pa.RecordBatch, rows: Rows) -> tuple[list[Result], Rows]:
            return [function(block) for block in in_blocks([batch])], rows

        results, rows = zip(*self.map_batches(runner, of_batch), strict=True)
        return list(chain(*results)), np.concatenate(rows).argsort()

    def map_essays(
        self, runner: Runner, function: Callable[[pa.RecordBatch], Iterable[Result]]
    ) -> list[Result]:
        """`function` gives a result for each essay of a block. These are all of them, by number."""
        by_block, places = self.map_blocks(runner, function)
        results = list(chain(*by_block))
        return [results[place] for place in places]

    def subset(self, rows: Rows) -> "Corpus":
        """These distinct essays, numbered from 0 in this order."""
        return replace(
            self,
            essays=self.essays.iloc[rows].reset_index(drop=True),
            targets=self.targets[rows],
            groups=self.groups[rows],
            weights=None if self.weights is None else self.weights[rows],
            fingerprint=fingerprint(self.fingerprint, rows),
        )

    def without_labels(self) -> "Corpus":
        """The same essays, for a step that must be blind to their L1s. Each target is -1."""
        return replace(self, essays=self.essays.assign(l1=None), targets=np.full(len(self.essays), -1))

    def with_numbers(
        self, function: Callable[[pa.RecordBatch, Rows], Result]
    ) -> Callable[[pa.RecordBatch], Result]:
        """A step for the runner: it gives `function` this corpus's essays in a batch of `table`, if any."""
        numbers = dict(zip(self.essays["id"], count()))

        def step(batch: pa.RecordBatch) -> Result:
            rows = np.array([numbers.get(name, -1) for name in batch["id"].to_pylist()], dtype=np.int64)
            return function(batch.filter(rows >= 0), rows[rows >= 0])

        return step

    @cached_property
    def annotated(self) -> pa.Table:
        """Every essay by number, read to the driver. Of a large corpus, ask it of a `subset`."""
        ids = pa.array(self.essays["id"], pa.string())
        chosen = [batch.filter(pc.is_in(batch["id"], ids)) for batch in read_parts(self.table)]
        table = pa.Table.from_batches(chosen).select(ANNOTATED_SCHEMA.names).cast(ANNOTATED_SCHEMA)
        return table.take(pc.index_in(ids, table["id"])).combine_chunks()


def load_corpus(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    layers: frozenset[Layer],
    *,
    with_test_split: bool = True,
) -> Corpus:
    """Read, check, annotate and number the essays. The labels are checked before the long work."""
    read = essay_stage(settings, cache, labelled=True)
    described = described_essays(cache, runner, read)
    is_used = with_test_split | (described["split"] != "test")
    if obstacle := next(obstacles(described[is_used]), None):
        raise InputError(f"{settings.essays.name} {obstacle}")
    annotator = prepare_annotator(settings, cache, runner, layers)
    annotated = annotated_essays(settings, cache, runner, annotator, labelled=True)
    corpus = _numbered(described[is_used], read, annotated, annotator)
    if not is_used.all():
        log.info("%d essays of the test split are kept out of training.", (~is_used).sum())
    if empty_ids := corpus.empty_ids:
        log.warning("%d essays have no words, and are left out: %s", len(empty_ids), some_of(empty_ids))
    if repeats := int(corpus.essays["digest"].duplicated().sum()):
        log.warning("Essays that repeat another's text, and are held out together with it: %d.", repeats)
    if layers <= annotator.layers or (corpus.essays["form"] != "conllu").any():
        return corpus
    # Essays in CoNLL-U bring layers that the annotator does not make.
    brought = layers.intersection(*corpus.map_batches(runner, _layers_in_every_row))
    return replace(corpus, layers=annotator.layers | brought)


def load_unlabelled(settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator) -> Corpus:
    """Those of the settings' essays that have words, which may be none, with their labels hidden."""
    annotated = annotated_essays(settings, cache, runner, annotator, labelled=False)
    read = essay_stage(settings, cache, labelled=False)
    return _numbered(described_essays(cache, runner, read).assign(l1=None), read, annotated, annotator)


def _numbered(described: pd.DataFrame, read: Stage, annotated: Stage, annotator: Annotator) -> Corpus:
    essays = described[described["words"] > 0].reset_index(drop=True)
    targets, labels = pd.factorize(essays["l1"], sort=True)  # An essay with no L1 gets -1.
    return Corpus(
        table=annotated.folder / "table",
        essays=essays,
        labels=tuple(labels),
        targets=targets,
        groups=writer_groups(essays),
        annotator=annotator,
        layers=annotator.layers,
        fingerprint=fingerprint(annotated.fingerprint, essays["id"].tolist()),
        empty_ids=tuple(described["id"][described["words"] == 0]),
        warnings=tuple(read.details["warnings"]),
        left_out=read.details["left_out"],
    )


def sample_notice(settings: Settings) -> str | None:
    """What must stand beside any score of the bundled essays."""
    folders = {Location.parse(path).parent for path in settings.essays.paths}
    return SAMPLE_NOTICE if Location.parse(SAMPLE_PREFIX) in folders else None


def described_essays(cache: StageCache, runner: Runner, read: Stage) -> pd.DataFrame:
    """The columns of `Corpus.essays` for an `essay_stage`, sorted by id. No masking changes a digest."""

    def build(folder: Location) -> None:
        runner.map_table(_described, read.folder / "table", folder / "table", _DESCRIBED_SCHEMA)

    runner.choose(read.details["text_bytes"])
    measured = cache.stage("Measuring the essays", read.fingerprint, build)
    return pa.Table.from_batches(measured.batches()).sort_by("id").to_pandas()


def _described(batch: pa.RecordBatch) -> pa.RecordBatch:
    lengths, digests = [], []
    for text in map(written_text, batch["text"].to_pylist(), batch["form"].to_pylist()):
        words = lower_case_words(text)
        lengths.append(len(words))
        digests.append(digest_of_words(words))
    return pa.record_batch([*batch.select(_KEPT_COLUMNS).columns, lengths, digests], _DESCRIBED_SCHEMA)


def _layers_in_every_row(batch: pa.RecordBatch, rows: Rows) -> set[Layer]:
    columns = {layer: batch["heads" if layer == "syntax" else layer] for layer in get_args(Layer)}
    return {layer for layer, column in columns.items() if column.null_count == 0}
