"""The folder of `build_l1_models`, and the table of features that `score_essays` makes with it.

KenLM scores new essays, and leave-one-out those whose text or author is in the models.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.annotate.annotator import load_annotator
from nli_spark.annotate.corpus import Rows, load_corpus
from nli_spark.annotate.schema import ANNOTATED_SCHEMA
from nli_spark.annotate.stages import annotated_essays
from nli_spark.corpus.labels import label_key
from nli_spark.corpus.trainable import writer_groups
from nli_spark.corpus.words import text_digest
from nli_spark.features.background import AnnotationRecord, Background, map_with_kenlm
from nli_spark.features.cross_entropy import STATISTICS, entropies, kenlm_scores, normalised, text_statistics
from nli_spark.features.l1_models import LeaveOneOut, TrainingTexts, arpa_models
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
from nli_spark.systems.cross_entropy.system import POOLED_NAME, texts_by_l1

_KIND = "L1 models"
_METADATA = ("id", "l1", "author", "prompt", "proficiency", "fold", "split")


@dataclass(frozen=True)
class L1Folder:
    """ARPA files, the annotator, and in `essays/` the `l1`, `author`, `digest` and layers of each essay."""

    output: Output

    @classmethod
    def build(cls, settings: Settings, cache: StageCache, runner: Runner, out: Location) -> Self:
        layers, smoothing = wanted_layers(settings.cross_entropy), settings.cross_entropy.smoothing
        with publish(out, _KIND, checksums=True) as draft:
            corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
            families = usable_families(settings.cross_entropy, corpus.layers)
            texts = texts_by_l1(corpus, families, pooled=False)
            models = arpa_models(cache, runner, "Building the L1 models", texts, families, smoothing)

            def kept(batch: pa.RecordBatch, rows: Rows) -> pa.RecordBatch:
                # Of the masked text, as the essays to score will be.
                digests = pa.array(map(text_digest, batch["text"].to_pylist()), pa.string())
                return batch.select(["l1", "author", *sorted(layers_of(families))]).add_column(
                    2, "digest", digests
                )

            write_parts(map(corpus.with_numbers(kept), read_parts(corpus.table)), draft.folder / "essays")
            draft.details.update(
                labels=corpus.labels,
                families=copy_models(models, draft.folder),
                smoothing=smoothing,
                annotator=corpus.annotator.save(draft.folder / "annotator"),
                annotation=asdict(AnnotationRecord.of(corpus.annotator, settings.annotate)),
            )
        return cls.open(out)

    @classmethod
    def open(cls, folder: Location) -> Self:
        return cls(open_output(folder, _KIND))

    @property
    def labels(self) -> list[str]:
        return list(self.output.details["labels"])

    @property
    def models(self) -> dict[Family, list[Location]]:
        """For each family, a file for each label."""
        return locate_files(self.output.details["families"], self.output.folder)

    def write_features(
        self, settings: Settings, cache: StageCache, runner: Runner, target: Location
    ) -> tuple[int, int]:
        """Write a row for each essay. Returns how many there are, and how many of them the models hold."""
        details, families = self.output.details, list(self.models)
        require_loadable(max(family.order for family in families))
        settings = settings.changed({"cross_entropy.smoothing": details["smoothing"]})
        annotator = load_annotator(self.output.folder / "annotator", details["annotator"])
        record = AnnotationRecord(**details["annotation"])
        background = Background(settings, cache, runner).models(annotator, families, record)
        pooled = [family for family in families if family not in background]
        annotated = annotated_essays(settings, cache, runner, annotator, labelled=False).folder / "table"

        essays = pd.concat(runner.map_batches(_authors_and_digests, annotated))
        known, left_out = self._leave_one_out(cache, runner, annotated, essays, bool(pooled))
        of_known = {family: [file] for family, file in background.items()}
        of_new = {}
        if len(known) < len(essays):
            general = of_known | self._pooled_models(cache, runner, pooled)
            of_new = {family: files + general[family] for family, files in self.models.items()}
        statistics = STATISTICS if settings.cross_entropy.statistics else ()
        names = [*(f"{family.stem}_{label}" for family in families for label in self.labels), *statistics]
        fields = [*map(ANNOTATED_SCHEMA.field, _METADATA), ("left_out", pa.bool_())]
        schema, labels = pa.schema([*fields, *((name, pa.float64()) for name in names)]), len(self.labels)

        def features(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
            places = known.get_indexer(batch["id"].to_pylist())
            is_known = places >= 0
            found = {family: np.empty((len(batch), labels + 1)) for family in families}
            for family, entropy in left_out.items():
                found[family][is_known, : entropy.shape[1]] = entropy[places[is_known]]
            for chosen, files in ((is_known, of_known), (~is_known, of_new)):
                for family, scores in kenlm_scores(batch.filter(chosen), files, kenlm).items():
                    found[family][chosen, -len(files[family]) :] = entropies([scores])
            values = [
                *map(normalised, found.values()),
                text_statistics(batch["tokens"])[:, : len(statistics)],
            ]
            numbers = [pa.array(column, from_pandas=True) for column in np.hstack(values).T]  # NaN is null
            return pa.record_batch([*batch.select(_METADATA).columns, is_known, *numbers], schema)

        with progress("Writing the features"):
            map_with_kenlm(runner, features, annotated, target, schema, of_new or of_known)
        return len(essays), len(known)

    def _pooled_models(
        self, cache: StageCache, runner: Runner, families: list[Family]
    ) -> dict[Family, list[Location]]:
        table, columns = self.output.folder / "essays", sorted(layers_of(families))
        texts = TrainingTexts(table, columns, self.output.fingerprint, [POOLED_NAME], lambda batch: [batch])
        smoothing = self.output.details["smoothing"]
        return arpa_models(cache, runner, "Building the pooled models", texts, families, smoothing)

    def _leave_one_out(
        self, cache: StageCache, runner: Runner, annotated: Location, essays: pd.DataFrame, pooled: bool
    ) -> tuple[pd.Index, dict[Family, NDArray[np.float64]]]:
        """The ids of the essays that the models know, and their entropies without their text and author."""
        stored = self.output.folder / "essays"
        members = pd.concat(
            batch.select(["l1", "author", "digest"]).to_pandas() for batch in read_parts(stored)
        )
        members["author"] = members["author"].map(label_key, na_action="ignore")
        known = essays[
            essays["digest"].isin(members["digest"]) | essays["author"].isin(members["author"].dropna())
        ]
        if known.empty:
            return pd.Index([]), {}
        ids, both = pd.Index(known["id"]), pd.concat([members, known])
        train, test = np.split(np.arange(len(both)), [len(members)])
        schema = pa.schema(map(ANNOTATED_SCHEMA.field, ["id", *sorted(layers_of(self.models))]))

        def numbered() -> Iterator[pa.RecordBatch]:
            """The layers of `both`, each with its row as its id."""
            chosen = (
                batch.filter(ids.get_indexer(batch["id"].to_pylist()) >= 0) for batch in read_parts(annotated)
            )
            start = 0
            for batch in chain(read_parts(stored), chosen):
                rows = pa.array(np.arange(start, start + len(batch)))
                start += len(batch)
                yield batch.select(schema.names[1:]).add_column(0, "id", rows).cast(schema)

        targets, smoothing = pd.Index(self.labels).get_indexer(both["l1"]), self.output.details["smoothing"]
        rows, groups = list(map(str, range(len(both)))), writer_groups(both)
        design = LeaveOneOut(
            rows, targets, len(self.labels), groups, [(train, test)], smoothing, pooled, test_left_out=True
        )
        with cache.scratch() as scratch, progress("Scoring by leave-one-out"):
            write_parts(numbered(), scratch)
            found = design.entropies(runner, scratch, list(self.models))
        return ids, {family: entropy[test] for family, [entropy] in found.items()}


def _authors_and_digests(batch: pa.RecordBatch) -> pd.DataFrame:
    authors, digests = (
        map(label_key, batch["author"].to_pylist()),
        map(text_digest, batch["text"].to_pylist()),
    )
    return pd.DataFrame({"id": batch["id"].to_pylist(), "author": list(authors), "digest": list(digests)})
