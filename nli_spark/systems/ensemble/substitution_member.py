"""A member that learns from the words that a writer chose where others were to be expected."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.cross_entropy import Table
from nli_spark.features.general_text import GeneralText
from nli_spark.features.sparse.counts import columns_of
from nli_spark.features.substitutions import Expectations
from nli_spark.features.terms import BASELINE, Contributions, Question, token_terms
from nli_spark.features.tokens import Tokens
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.kernel import Kernel
from nli_spark.systems.ensemble.member import Fit, Fold, Member
from nli_spark.systems.interface import KenlmScores, Scores


@dataclass(frozen=True)
class SubstitutionMember(Member[pa.Array]):
    """Its features are pairs of an expected and a written word, which say less of the topic than n-grams."""

    kind = "substitutions"
    prior = 0.5

    general: GeneralText | None = field(default=None, repr=False)
    learned: tuple[Expectations, Kernel] | None = None

    @property
    def name(self) -> str:
        return "substitutions"

    def prepare(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folds: Sequence[Fold]
    ) -> list[pa.Array]:
        """Only the tokens: what is expected must be learned from each fold's training essays."""
        return [corpus.annotated["tokens"].combine_chunks()] * len(folds)

    def fit(self, prepared: pa.Array, fold: Fold) -> Fit:
        training = prepared.take(fold.train)
        expectations = Expectations.fit(Tokens.of(training), self.general)
        kernel, left_out = Kernel.fit(expectations.count(training), "root", fold)
        test = kernel.scores(expectations.count(prepared.take(fold.test)))
        return Fit(SubstitutionMember(learned=(expectations, kernel)), left_out, test)

    def combined(self, centre: Table, weights: Table) -> Self:
        assert self.learned
        expectations, kernel = self.learned
        return replace(self, learned=(expectations, kernel.combined(centre, weights)))

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        assert self.learned
        expectations, kernel = self.learned
        return kernel.scores(expectations.count(block["tokens"]))

    def explain(self, question: Question, found: Contributions) -> None:
        """A pair's term goes to the written words, in proportion to what each added to the pair."""
        assert self.learned
        expectations, kernel = self.learned
        tokens = Tokens.of(question.essay["tokens"])
        uses = expectations.features(tokens)
        row = kernel.tfidf.transform(uses.by_text(tokens))
        by_pair = row.data * question.contrast(kernel.linear.weights[row.indices])
        pairs = columns_of(uses.keys, kernel.tfidf.keys[row.indices])
        is_known = pairs >= 0
        places, amounts, pairs = uses.places[is_known], uses.amounts[is_known], pairs[is_known]
        by_use = by_pair[pairs] * amounts / np.bincount(pairs, amounts)[pairs]
        by_token = np.bincount(places, by_use, len(tokens.numbers)).astype(np.float64)
        found.in_text["words where others are expected"] = token_terms(question, by_token)
        found.elsewhere[BASELINE] += float(question.contrast(kernel.linear.intercepts))

    def save(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
    ) -> dict[str, Any]:
        assert self.learned
        expectations, kernel = self.learned
        arrays = nested({"expectations": expectations.to_arrays(), "kernel": kernel.to_arrays()})
        save_arrays(self.file_in(folder), arrays)
        return {}

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        arrays = load_arrays(cls().file_in(folder))
        expectations = Expectations.from_arrays(part(arrays, "expectations"))
        return cls(learned=(expectations, Kernel.from_arrays(part(arrays, "kernel"))))
