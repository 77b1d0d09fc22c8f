"""A batch of texts in, a batch of answers out. It knows nothing of Spark, and can be pickled for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.essays.labels import label_key, tidy_label
from nli_spark.corpus.normal_form import limit_problem
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.lm.loading import KenlmModels
from nli_spark.model.abstaining import Familiarity, reason_to_abstain
from nli_spark.model.verdicts import verdicts
from nli_spark.settings.model import UndeterminedSettings
from nli_spark.storage.batches import with_column
from nli_spark.systems.calibration import probabilities
from nli_spark.systems.interface import Classifier

# The column in which `prepare` marks a text that it has emptied.
TOO_LONG = pa.field("_too_long", pa.bool_())


@dataclass(frozen=True)
class Preparer:
    """The first half of scoring, which needs none of the weights."""

    annotator: Annotator
    spellings: Mapping[str, Sequence[str]]  # of the training essays' prompts and proficiencies
    max_characters: int

    def prepare(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """Tidy the texts and their labels as the readers do, and split them. Every column is kept."""
        given = [(text or "").lstrip("\ufeff").strip() for text in texts["text"].to_pylist()]
        # Only a reader gives CoNLL-U, and it has measured the words without their columns.
        too_long = [
            form != "conllu" and limit_problem(text, self.max_characters) is not None
            for text, form in zip(given, texts["form"].to_pylist(), strict=True)
        ]
        kept = ["" if dropped else text for text, dropped in zip(given, too_long, strict=True)]
        texts = with_column(texts, "text", pa.array(kept, pa.string()))
        for name, usual in self._usual_spellings.items():
            values = [usual.get(label_key(value)) or tidy_label(value) for value in texts[name].to_pylist()]
            texts = with_column(texts, name, pa.array(values, pa.string()))
        return self.annotator.split(texts.append_column(TOO_LONG, pa.array(too_long, TOO_LONG.type)))

    @cached_property
    def _usual_spellings(self) -> dict[str, dict[str | None, str]]:
        return {
            name: {label_key(value): value for value in values} for name, values in self.spellings.items()
        }


@dataclass(frozen=True)
class Scorer:
    """A tagger needs a JVM, so a model that has one is called in halves: `prepare`, tags, `answer`."""

    preparer: Preparer
    classifier: Classifier
    labels: tuple[str, ...]
    temperature: float
    familiarity: Familiarity
    limits: UndeterminedSettings
    kenlm: KenlmModels = field(default_factory=KenlmModels)

    def answers(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row of a batch with the columns of TEXT_SCHEMA."""
        return self.answer(self.preparer.prepare(texts))

    def answer(self, prepared: pa.RecordBatch) -> pa.RecordBatch:
        essays = self.preparer.annotator.finish(prepared)
        scores = self.classifier.scores(essays, kenlm_scores(essays, self.classifier.kenlm_files, self.kenlm))
        chances = probabilities(scores, self.temperature)
        rows = zip(essays["text"].to_pylist(), essays[TOO_LONG.name].to_pylist(), chances, strict=True)
        reasons = [
            "too long" if too_long else reason_to_abstain(text, own.max(), self.familiarity, self.limits)
            for text, too_long, own in rows
        ]
        return verdicts(self.labels, scores, chances, reasons)
