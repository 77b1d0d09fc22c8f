"""A batch of texts in, a batch of answers out: the one path of all scoring, in this process or in a task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.labels import label_key, tidy_label
from nli_spark.corpus.schema import TEXT_SCHEMA, limit_problem
from nli_spark.corpus.words import lower_case_words
from nli_spark.features.cross_entropy import CATEGORIES, kenlm_scores
from nli_spark.features.streams import Family, stream
from nli_spark.lm.loading import KenlmModels
from nli_spark.model.verdicts import TOO_LONG, TOO_SHORT, UNSURE, VERDICT_SCHEMA, verdicts
from nli_spark.settings import UndeterminedSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks, with_column
from nli_spark.storage.location import Location
from nli_spark.systems.calibration import Calibration
from nli_spark.systems.interface import Classifier

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

Prepare = Callable[[pa.RecordBatch], pa.RecordBatch]  # makes texts of a batch of the input, and may drop rows
_WAS_TOO_LONG = "_too_long"
# A text that repeats more than this many pairs of words is an essay pasted twice, and can be scored.
_MOST_PAIRS_OF_A_PHRASE = 50


def _as_given(texts: pa.RecordBatch) -> pa.RecordBatch:
    return texts


class Familiarity(BaseModel):
    known_words: frozenset[str]
    usual_share: float  # of a new writer's words that are known, estimated by leaving each writer out
    spare_words: int = 0  # unknown words that are forgiven, since a short text may have them by chance


@dataclass(frozen=True)
class Scorer:
    """All that scoring needs of a model, as plain data that can be pickled."""

    annotator: Annotator
    spellings: Mapping[str, Sequence[str]]  # of the training essays' prompts and proficiencies
    max_characters: int
    classifier: Classifier
    labels: tuple[str, ...]
    calibration: Calibration
    familiarity: Familiarity
    undetermined: UndeterminedSettings
    kenlm: KenlmModels = field(default_factory=KenlmModels)

    def answers(self, texts: pa.RecordBatch, map_blocks: Callable = map) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row of a batch that has the columns of TEXT_SCHEMA."""
        blocks = in_blocks([texts.select(TEXT_SCHEMA.names)])
        answers = list(map_blocks(lambda block: self.verdicts(self.annotated(block)), blocks))
        return pa.concat_batches(answers or [pa.RecordBatch.from_pylist([], VERDICT_SCHEMA)])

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
        for name in CATEGORIES:
            usual = {label_key(spelling): spelling for spelling in self.spellings.get(name, [])}
            values = [usual.get(label_key(value)) or tidy_label(value) for value in texts[name].to_pylist()]
            texts = with_column(texts, name, pa.array(values, pa.string()))
        return self.annotator.annotate(texts.append_column(_WAS_TOO_LONG, pa.array(too_long, pa.bool_())))

    def verdicts(self, essays: pa.RecordBatch) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row that `annotated` gave."""
        scores = self.classifier.scores(essays, kenlm_scores(essays, self.classifier.kenlm_files, self.kenlm))
        words = [lower_case_words(text) for text in essays["text"].to_pylist()]
        lengths = np.array([len(own) for own in words], np.int64)
        chances = self.calibration.probabilities(scores, lengths)
        reasons = list(map(self._reason, words, chances.max(axis=1), essays[_WAS_TOO_LONG].to_pylist()))
        return verdicts(self.labels, scores, chances, lengths, reasons)

    def answer_table(
        self,
        runner: Runner,
        source: Location,
        target: Location,
        kept: pa.Schema,
        prepare: Prepare = _as_given,
    ) -> None:
        """From a Parquet folder of texts to one with their `kept` columns and those of VERDICT_SCHEMA."""
        if runner.on_spark and self.classifier.kenlm_files:
            from nli_spark.spark.jvm import from_arrow_schema

            texts = runner.spark.read.parquet(source.spark_glob)
            self.answer_frame(texts, from_arrow_schema(kept), prepare).write.parquet(target.spark_uri)
        else:
            step = partial(self._answered, kept.names, prepare)
            runner.map_table(step, source, target, pa.schema([*kept, *VERDICT_SCHEMA]))

    def answer_frame(self, texts: DataFrame, kept: StructType, prepare: Prepare = _as_given) -> DataFrame:
        """Score a DataFrame in a UDF. KenLM models are broadcast, a large one cut to the texts' n-grams."""
        from pyspark.sql.types import StructType

        from nli_spark.lm.scoring import map_frame
        from nli_spark.spark.jvm import from_arrow_schema

        files = self.classifier.kenlm_files

        def streams(batch: pa.RecordBatch) -> dict[Family, pa.Array]:
            essays = self.annotated(prepare(batch))
            return {family: stream(essays, family) for family in files}

        def answered(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
            return replace(self, kenlm=kenlm)._answered(kept.names, prepare, batch)

        schema = StructType([*kept, *from_arrow_schema(VERDICT_SCHEMA)])
        return map_frame(texts, answered, schema, streams, files)

    def _answered(self, kept: list[str], prepare: Prepare, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = prepare(batch)
        columns = [*texts.select(kept).columns, *self.answers(texts).columns]
        return pa.record_batch(columns, names=[*kept, *VERDICT_SCHEMA.names])

    def _reason(self, words: Sequence[str], probability: float, was_too_long: bool) -> str | None:
        """Why a text of these words, whose best L1 has this probability, gets no answer, if it does not."""
        limits, familiarity = self.undetermined, self.familiarity
        if was_too_long:
            return TOO_LONG
        if len(words) < (limits.min_words or 0):
            return TOO_SHORT
        if sum(map(str.isdigit, words)) > len(words) / 2:
            return "not language"
        known = sum(map(familiarity.known_words.__contains__, words)) + familiarity.spare_words
        if words and known / len(words) < limits.min_familiarity * familiarity.usual_share:
            return "unlike the training essays"
        # Many different words make many different pairs, so most texts are spared the count of pairs.
        could_be_a_phrase = len(words) >= 3 and len(set(words)) <= _MOST_PAIRS_OF_A_PHRASE
        # At least half of its pairs of neighbouring words have occurred before.
        if could_be_a_phrase and len(set(pairwise(words))) <= min(len(words) / 2, _MOST_PAIRS_OF_A_PHRASE):
            return "one phrase repeated"
        return UNSURE if probability < limits.threshold else None
