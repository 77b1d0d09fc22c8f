"""A trained stack, its files, and scoring with it: the paper's Figure 2."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa

from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Classifier, KenlmScores, Scores
from nli_spark.systems.stacked.design import Design, FeatureSet
from nli_spark.systems.stacked.extraction import Extracted
from nli_spark.systems.stacked.levels import LevelModel, document_texts, pooled_sentences, sentence_texts

_SENTENCE_FILE = "sentences.npz"
_DOCUMENT_FILE = "documents.npz"


@dataclass(frozen=True)
class StackedClassifier(Classifier):
    design: Design
    sentence: LevelModel | None
    document: LevelModel | None

    @property
    def why_unexplained(self) -> str:
        return "a stacked model"

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        design, probabilities = self.design, None
        essays = Extracted.of_block(block, design.document.orders)
        if self.sentence:
            probabilities = self.sentence.probabilities(sentence_texts(essays, design.sentence))
        if self.document:
            return self.document.scores(document_texts(essays, design.document, probabilities))
        assert probabilities is not None
        return pooled_sentences(design.architecture, probabilities, essays.measures)

    def save(self, folder: Location) -> dict[str, Any]:
        for name, level in ((_SENTENCE_FILE, self.sentence), (_DOCUMENT_FILE, self.document)):
            if level:
                save_arrays(folder / name, level.to_arrays())
        return asdict(self.design)

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        def level(name: str, features: FeatureSet) -> LevelModel:
            return LevelModel.from_arrays(load_arrays(folder / name), features)

        sentence, document = FeatureSet(**description["sentence"]), FeatureSet(**description["document"])
        design = Design(description["architecture"], sentence, document)
        return cls(
            design,
            level(_SENTENCE_FILE, sentence) if design.classifies_sentences else None,
            level(_DOCUMENT_FILE, document) if design.classifies_documents else None,
        )


CLASSIFIER = StackedClassifier
