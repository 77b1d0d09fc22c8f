"""A batch of texts in, a batch of answers out: the one path of all scoring, in this process or in a task."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.labels import label_key, tidy_label
from nli_spark.corpus.schema import TEXT_SCHEMA, limit_problem
from nli_spark.corpus.words import lower_case_words
from nli_spark.errors import SetupError
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.features.streams import stream
from nli_spark.lm.loading import KenlmModels
from nli_spark.model.abstaining import TOO_LONG, Familiarity, reason_to_abstain
from nli_spark.model.verdicts import VERDICT_SCHEMA, verdicts
from nli_spark.settings.jobs import UndeterminedSettings
from nli_spark.storage.batches import in_blocks, with_column
from nli_spark.systems.calibration import Calibration
from nli_spark.systems.interface import Classifier

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructField

Prepare = Callable[[pa.RecordBatch], pa.RecordBatch]
_WAS_TOO_LONG = "_too_long"
_CONNECT_LIMIT = "spark.connect.grpc.maxInboundMessageSize"
_BYTES_OF_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


@dataclass(frozen=True)
class Scorer:
    """All that scoring needs of a model, as plain data that can be pickled."""

    annotator: Annotator
    spellings: Mapping[str, Sequence[str]]  # of the training essays' prompts and proficiencies
    max_characters: int
    classifier: Classifier
    kenlm: KenlmModels
    labels: tuple[str, ...]
    calibration: Calibration
    familiarity: Familiarity
    limits: UndeterminedSettings

    def answers(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row of a batch that has the columns of TEXT_SCHEMA."""
        blocks = in_blocks([texts.select(TEXT_SCHEMA.names)])
        return joined_verdicts(self.verdicts(self.annotated(block)) for block in blocks)

    def annotated(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """Tidy the texts and their labels as the readers do, and annotate them. One too long is emptied."""
        given = [(text or "").lstrip("\ufeff").strip() for text in texts["text"].to_pylist()]
        # Only a reader gives CoNLL-U, and it has measured the words without their columns.
        too_long = [
            form != "conllu" and limit_problem(text, self.max_characters) is not None
            for text, form in zip(given, texts["form"].to_pylist(), strict=True)
        ]
        kept = ["" if dropped else text for text, dropped in zip(given, too_long, strict=True)]
        texts = with_column(texts, "text", pa.array(kept, pa.string()))
        for name, spellings in self.spellings.items():
            usual = {label_key(spelling): spelling for spelling in spellings}
            values = [usual.get(label_key(value)) or tidy_label(value) for value in texts[name].to_pylist()]
            texts = with_column(texts, name, pa.array(values, pa.string()))
        return self.annotator.annotate(texts.append_column(_WAS_TOO_LONG, pa.array(too_long, pa.bool_())))

    def verdicts(self, essays: pa.RecordBatch) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row that `annotated` gave."""
        scores = self.classifier.scores(essays, kenlm_scores(essays, self.classifier.kenlm_files, self.kenlm))
        words = [lower_case_words(text) for text in essays["text"].to_pylist()]
        lengths = np.array([len(own) for own in words], np.int64)
        chances = self.calibration.probabilities(scores, lengths)
        rows = zip(words, chances.max(axis=1), essays[_WAS_TOO_LONG].to_pylist(), strict=True)
        reasons = [
            TOO_LONG if too_long else reason_to_abstain(own, probability, self.familiarity, self.limits)
            for own, probability, too_long in rows
        ]
        return verdicts(self.labels, scores, chances, lengths, reasons)


@dataclass(frozen=True)
class ScoringStep:
    """A step for the runner. It gives the `kept` columns of each text, and then its verdict."""

    scorer: Scorer
    kept: Sequence[str]
    prepare: Prepare | None = None  # makes the texts from a batch of the input, and may drop rows

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = self._texts(batch)
        columns = [*texts.select(self.kept).columns, *self.scorer.answers(texts).columns]
        return pa.record_batch(columns, names=[*self.kept, *VERDICT_SCHEMA.names])

    def on_frame(self, frame: "DataFrame", kept_fields: Sequence["StructField"]) -> "DataFrame":
        """The same step as a UDF. Language models go with it, and a large one is first cut to the texts."""
        from pyspark import cloudpickle
        from pyspark.sql.types import StructType

        from nli_spark.lm.scoring import with_models
        from nli_spark.spark.jvm import from_arrow_schema, is_connect
        from nli_spark.spark.shipping import Shipped

        schema = StructType([*kept_fields, *from_arrow_schema(VERDICT_SCHEMA)])
        spark, files = frame.sparkSession, self.scorer.classifier.kenlm_files

        def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            essays = self.scorer.annotated(self._texts(batch))
            return {family.stem: stream(essays, family) for family in files}

        def scored(group: "DataFrame", kenlm: KenlmModels) -> "DataFrame":
            content = cloudpickle.dumps(replace(self, scorer=replace(self.scorer, kenlm=kenlm)))
            if is_connect(spark):
                _require_one_message(len(content), spark.conf.get(_CONNECT_LIMIT, None))
            shipped = Shipped(spark, "scorer", content, cloudpickle.loads)
            return group.mapInArrow(lambda batches: map(shipped.get(), batches), schema)

        return with_models(frame, streams, {family.stem: own for family, own in files.items()}, scored)

    def _texts(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self.prepare(batch) if self.prepare else batch


def joined_verdicts(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(list(batches) or [pa.RecordBatch.from_pylist([], VERDICT_SCHEMA)])


def _require_one_message(size: int, server_limit: str | None) -> None:
    """Spark Connect has no broadcast, so the model travels inside the query."""
    number, unit = re.findall(r"(\d+)([kmg]?)", (server_limit or "128m").lower())[0]
    limit = int(number) * _BYTES_OF_UNIT[unit]
    if size > limit:
        raise SetupError(
            f"The model takes {size / 2**20:,.1f} MB, and a message to this Spark Connect server at most "
            f"{limit / 2**20:,.1f} MB. Use a classic Spark session, or the predict job."
        )
