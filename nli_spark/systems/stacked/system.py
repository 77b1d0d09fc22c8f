"""Which fits a stack needs, and in what order: the paper's Figure 1."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from nli_spark.annotate.schema import Layer
from nli_spark.features.sparse.measures import Table
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.folds import grouped_splits
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System
from nli_spark.systems.linear.fitting import calibration_splits, in_parallel, inner_scores
from nli_spark.systems.stacked.classifier import StackedClassifier
from nli_spark.systems.stacked.design import Design, wanted_layers
from nli_spark.systems.stacked.extraction import extracted_corpus
from nli_spark.systems.stacked.levels import pooled_sentences
from nli_spark.systems.stacked.training import DocumentTask, Trainer

SENTENCE_FOLDS = 5
Fit = Callable[[], Any]
_FILE_NAME = "probabilities.npz"


class StackedSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        return wanted_layers(settings.stacked)

    @staticmethod
    def categories(settings: Settings) -> tuple[str, ...]:
        return ("prompt",) if "prompt" in settings.stacked.features else ()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        with self._trainer() as trainer:
            probabilities: Sequence[Table | None] = [None] * len(splits)
            if trainer.design.classifies_sentences:
                plans = [[split, *self._sentence_folds(split.train)] for split in splits]
                probabilities = self._out_of_fold(trainer, plans)
            tasks = [DocumentTask(*each) for each in zip(splits, probabilities, strict=True)]
            inner = [self._calibration_tasks(task) for task in tasks]
            everything = [*tasks, *(task for plan in inner for task in plan)]
            with progress("Classifying documents"):
                scores = in_parallel(partial(_essay_scores, trainer), everything, _document_entries(trainer))
        of_inner = inner_scores([[task.split for task in plan] for plan in inner], scores[len(tasks) :])
        return [HeldOut(*each) for each in zip(scores[: len(tasks)], of_inner, strict=True)]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows = np.arange(len(self.corpus.targets))
        with self._trainer() as trainer:
            design, sentence, probabilities = trainer.design, None, None
            if design.classifies_sentences:
                folds = self._sentence_folds(rows)
                fits: list[Fit] = [partial(trainer.fit_sentences, rows)]
                fits += [partial(trainer.held_out_sentences, fold) for fold in folds]
                with progress("Classifying sentences"):
                    sentence, *by_fold = in_parallel(_call, fits, trainer.entries)
                probabilities = trainer.gather(folds, by_fold)
            whole = DocumentTask(Split("all", rows, rows[:0]), probabilities)
            inner = self._calibration_tasks(whole)
            final: list[Fit] = [partial(trainer.fit_documents, whole)] if design.classifies_documents else []
            calibrating: list[Fit] = [partial(_essay_scores, trainer, task) for task in inner]
            with progress("Classifying documents"):
                results = in_parallel(_call, final + calibrating, _document_entries(trainer))
        document = results.pop(0) if final else None
        description = StackedClassifier(design, sentence, document).save(folder)
        return description, inner_scores([[task.split for task in inner]], results)[0]

    def sentence_predictions(self, splits: Sequence[Split]) -> list[tuple[Rows, Rows]]:
        """For each split, the true and the predicted label of each sentence of its test essays."""
        with self._trainer() as trainer:
            sentences = trainer.essays.measures.sentences
            return [
                (trainer.targets[split.test].repeat(sentences[split.test]), probabilities.argmax(axis=1))
                for split, probabilities in zip(
                    splits, self._held_out_sentences(trainer, splits), strict=True
                )
            ]

    @contextmanager
    def _trainer(self) -> Iterator[Trainer]:
        settings, corpus = self.settings, self.corpus
        design = Design.of(settings.stacked, corpus.layers)
        with extracted_corpus(self.cache, self.runner, corpus, design.document.orders) as essays:
            yield Trainer(essays, design, corpus.targets, len(corpus.labels), settings.stacked, settings.seed)

    def _sentence_folds(self, rows: Rows) -> list[Split]:
        corpus = self.corpus
        return grouped_splits(rows, corpus.targets, corpus.groups, SENTENCE_FOLDS, self.settings.seed)

    def _calibration_tasks(self, task: DocumentTask) -> list[DocumentTask]:
        splits = calibration_splits(self.corpus, task.split.train, self.settings.seed)
        return [DocumentTask(split, task.probabilities) for split in splits]

    def _out_of_fold(self, trainer: Trainer, plans: Sequence[Sequence[Split]]) -> list[Table]:
        found = iter(self._held_out_sentences(trainer, [split for plan in plans for split in plan]))
        return [trainer.gather(plan, list(islice(found, len(plan)))) for plan in plans]

    def _held_out_sentences(self, trainer: Trainer, splits: Sequence[Split]) -> list[Table]:
        """Each fit is a stage, which every architecture with the same sentence features shares."""

        def build(folders: Mapping[int, Location]) -> None:
            found = in_parallel(trainer.held_out_sentences, [splits[n] for n in folders], trainer.entries)
            for folder, probabilities in zip(folders.values(), found, strict=True):
                save_arrays(folder / _FILE_NAME, {"probabilities": probabilities})

        features, settings = vars(trainer.design.sentence), trainer.settings
        solver = [settings.sentence_cost, settings.sentence_passes, trainer.seed]
        shared = [self.corpus.fingerprint, trainer.targets, trainer.labels, features, solver]
        keys = {number: [shared, split.train, split.test] for number, split in enumerate(splits)}
        stages = self.cache.stages("Classifying sentences", keys, build)
        return [load_arrays(stages[number].folder / _FILE_NAME)["probabilities"] for number in keys]


def _call(fit: Fit) -> Any:
    return fit()


def _essay_scores(trainer: Trainer, task: DocumentTask) -> Scores:
    if trainer.design.classifies_documents:
        return trainer.held_out_documents(task)
    assert task.probabilities is not None
    measures, test = trainer.essays.measures, task.split.test
    probabilities = task.probabilities[measures.sentences_of(test)]
    return pooled_sentences(trainer.design.architecture, probabilities, measures.take(test))


def _document_entries(trainer: Trainer) -> int:
    return trainer.entries if trainer.design.classifies_documents else 0


SYSTEM = StackedSystem
