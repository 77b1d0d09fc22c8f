"""Single fits of the two classifiers. They need no Spark, and run side by side in processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nli_spark.features.sparse.measures import Table
from nli_spark.settings.stacked import StackedSettings
from nli_spark.systems.interface import Rows, Scores, Split
from nli_spark.systems.linear.fitting import LIBLINEAR_TOLERANCE, fit_logistic, fit_svm
from nli_spark.systems.stacked.design import Design
from nli_spark.systems.stacked.extraction import MIN_DOCUMENT_COUNT, MIN_SENTENCE_COUNT, Extracted
from nli_spark.systems.stacked.levels import LevelModel, Texts, document_texts, sentence_texts


@dataclass(frozen=True)
class DocumentTask:
    split: Split
    # A row for each sentence of the corpus, from a fit that did not see its essay. None if not stacked.
    probabilities: Table | None


@dataclass(frozen=True)
class Trainer:
    essays: Extracted
    design: Design
    targets: Rows
    labels: int
    settings: StackedSettings
    seed: int

    @property
    def entries(self) -> int:
        """About how many non-zero features the corpus has."""
        measures, orders = self.essays.measures, self.design.document.orders
        units = {name: measures.characters if name == "characters" else measures.tokens for name in orders}
        return sum(int(units[name].sum()) * order for name, order in orders.items())

    def fit_sentences(self, rows: Rows) -> LevelModel:
        targets = self.targets[rows].repeat(self.essays.measures.sentences[rows])
        learn = partial(
            fit_logistic,
            targets=targets,
            labels=self.labels,
            cost=self.settings.sentence_cost,
            passes=self.settings.sentence_passes,
            seed=self.seed,
        )
        return LevelModel.fit(self._sentences(rows), self.design.sentence, MIN_SENTENCE_COUNT, learn)

    def held_out_sentences(self, split: Split) -> Table:
        """The probabilities of the test essays' sentences."""
        return self.fit_sentences(split.train).probabilities(self._sentences(split.test))

    def gather(self, splits: Sequence[Split], probabilities: Sequence[Table]) -> Table:
        """What `held_out_sentences` gave for splits with disjoint test essays, as DocumentTask has it."""
        measures = self.essays.measures
        gathered = np.full((len(measures.tokens), self.labels), np.nan)
        for split, each in zip(splits, probabilities, strict=True):
            gathered[measures.sentences_of(split.test)] = each
        return gathered

    def fit_documents(self, task: DocumentTask) -> LevelModel:
        rows = task.split.train
        learn = partial(
            fit_svm,
            targets=self.targets[rows],
            labels=self.labels,
            cost=self.settings.document_cost,
            seed=self.seed,
            tolerance=LIBLINEAR_TOLERANCE,
        )
        return LevelModel.fit(self._documents(rows, task), self.design.document, MIN_DOCUMENT_COUNT, learn)

    def held_out_documents(self, task: DocumentTask) -> Scores:
        return self.fit_documents(task).scores(self._documents(task.split.test, task))

    def _sentences(self, rows: Rows) -> Texts:
        return sentence_texts(self.essays.take(rows), self.design.sentence)

    def _documents(self, rows: Rows, task: DocumentTask) -> Texts:
        sentences = self.essays.measures.sentences_of(rows)
        probabilities = None if task.probabilities is None else task.probabilities[sentences]
        return document_texts(self.essays.take(rows), self.design.document, probabilities)
