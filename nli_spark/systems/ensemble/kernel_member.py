"""A member that learns by kernel ridge regression on a text's n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.cross_entropy import Table
from nli_spark.features.sparse.corpus import count_essays
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.tfidf import Damping
from nli_spark.features.terms import BASELINE, Contributions, Question, feature_terms
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.kernel import Kernel
from nli_spark.systems.ensemble.member import Fit, Fold, Member
from nli_spark.systems.interface import KenlmScores, Scores

Counted = tuple[TextNgrams, NgramCounts]  # which n-grams a fold has, and their counts in every essay


@dataclass(frozen=True)
class KernelMember(Member[Counted]):
    kind = "kernel"
    prior = 0.6

    ngrams: TextNgrams
    damping: Damping
    learned: Kernel | None = None

    @property
    def name(self) -> str:
        return self.ngrams.unit

    def prepare(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folds: Sequence[Fold]
    ) -> list[Counted]:
        return [(self.ngrams, count_essays(cache, runner, corpus, self.ngrams))] * len(folds)

    def fit(self, prepared: Counted, fold: Fold) -> Fit:
        ngrams, counts = prepared
        kernel, left_out = Kernel.fit(counts.take(fold.train), self.damping, fold)
        return Fit(
            replace(self, ngrams=ngrams, learned=kernel), left_out, kernel.scores(counts.take(fold.test))
        )

    def combined(self, centre: Table, weights: Table) -> Self:
        assert self.learned
        return replace(self, learned=self.learned.combined(centre, weights))

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        assert self.learned
        return self.learned.scores(self.ngrams.count(block["text"].to_pylist()))

    def explain(self, question: Question, found: Contributions) -> None:
        assert self.learned
        tfidf, linear = self.learned.tfidf, self.learned.linear
        row = tfidf.transform(self.ngrams.count([question.text]))
        occurrences, weights = self.ngrams.occurrences(question.text), linear.weights[row.indices]
        found.in_text[self.ngrams.name] = feature_terms(
            occurrences, tfidf.keys, row, question.contrast(weights)
        )
        found.elsewhere[BASELINE] += float(question.contrast(linear.intercepts))

    def save(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
    ) -> dict[str, Any]:
        assert self.learned
        save_arrays(self.file_in(folder), self.learned.to_arrays())
        return {"ngrams": vars(self.ngrams), "damping": self.damping}

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        member = cls(TextNgrams.stored(description["ngrams"]), description["damping"])
        return replace(member, learned=Kernel.from_arrays(load_arrays(member.file_in(folder))))
