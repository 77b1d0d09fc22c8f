"""Cross-validation and training of the ensemble: fit its members, and learn to combine their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.schema import Layer
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import SINGLE_WORDS, TextNgrams
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble import large, small
from nli_spark.systems.ensemble.classifier import save_ensemble
from nli_spark.systems.ensemble.combiner import Combiner, fit_combiner
from nli_spark.systems.ensemble.prompts import KnownPrompts, blended
from nli_spark.systems.interface import HeldOut, InnerScores, Split, System
from nli_spark.systems.linear import LinearModel
from nli_spark.systems.member import Fit, Member, Plan, Recipe, count_essays, tested_rows, weights_of

_WORDS_OF_AN_ESSAY = 100
_MOST_COMBINER_ESSAYS = 40_000


@dataclass(frozen=True)
class _Trained:
    """One split's ensemble. Its L1s are those of the split's training essays."""

    fits: dict[Recipe, Fit]
    combiners: Sequence[Combiner]  # with `prompts` two, for known prompts and for new ones; else one
    prompts: KnownPrompts | None
    inner: InnerScores

    def members(self) -> list[Member]:
        """With the combiners multiplied into their weights. The learners of the same features become one."""
        members: dict[TextNgrams, Member] = {}
        for place, (recipe, fit) in enumerate(self.fits.items()):
            [member] = fit.members
            weights = np.hstack([each.share(place, member.linear.weights) for each in self.combiners])
            intercepts = np.hstack([each.share(place, member.linear.intercepts) for each in self.combiners])
            if other := members.get(recipe.ngrams):
                weights += other.linear.weights
                intercepts += other.linear.intercepts
            members[recipe.ngrams] = replace(member, linear=LinearModel(weights, intercepts))
        return list(members.values())


class EnsembleSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        """It reads raw text. Where the user names a tagger, the tags serve `explain`'s lists."""
        annotate = settings.annotate
        is_named = annotate.tagger or annotate.treebank or annotate.annotator
        return frozenset({"tokens", "tags"} if is_named and annotate.tagger != "none" else ())

    @staticmethod
    def usable_layers(settings: Settings, corpus: Corpus) -> frozenset[Layer]:
        return frozenset()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        results = []
        for split, trained in zip(splits, self._train(splits), strict=True):
            by_member = np.array([fit.test for fit in trained.fits.values()])
            scores = [combiner.scores(by_member) for combiner in trained.combiners]
            if trained.prompts:
                scores = [blended(scores, trained.prompts.of_counts(self._words.take(split.test)))]
            inner = replace(trained.inner, scores=self.for_every_l1(trained.inner.scores, split))
            results.append(HeldOut(self.for_every_l1(scores[0], split), inner))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        [trained] = self._train([self.final_split])
        intercepts = np.concatenate([combiner.intercepts for combiner in trained.combiners])
        description = save_ensemble(trained.members(), intercepts, trained.prompts, folder)
        names = [recipe.name for recipe in trained.fits]
        keys = "member_weights", "member_weights_on_new_prompts"
        for key, combiner in zip(keys, trained.combiners, strict=False):
            description[key] = dict(zip(names, combiner.weights.tolist(), strict=True))
        return description, trained.inner

    def _train(self, splits: Sequence[Split]) -> list[_Trained]:
        plan_of = large.plan if self.is_large else small.plan
        fit_members = large.fit_members if self.is_large else small.fit_members
        plans = [plan_of(self.settings, self.corpus, split) for split in splits]
        if self.settings.new_prompts and not all(plan.leaves_out_prompts for plan in plans):
            log.warning(
                "Most essays' L1s were written on one prompt alone, or have no prompt, so none can be left "
                "out. The ensemble is tuned without the writer alone, and on new prompts will be too sure."
            )
        fits = fit_members(self.settings, self.runner, self.corpus, plans)
        with progress("Combining the members"):
            return [self._combined(plan, own) for plan, own in zip(plans, fits, strict=True)]

    def _combined(self, plan: Plan, fits: dict[Recipe, Fit]) -> _Trained:
        combiner, inner = self._combiner(plan, fits, self.settings.new_prompts)
        if self.settings.new_prompts or not plan.leaves_out_prompts:
            return _Trained(fits, [combiner], None, inner)
        for_new, on_new = self._combiner(plan, fits, new_prompts=True)
        corpus, train = self.corpus, plan.split.train
        words = self._words.take(train)
        prompts, known = KnownPrompts.fit(words, corpus.groups[train], small.prompt_numbers(corpus, train))
        scores = blended([inner.scores, on_new.scores], known[train.searchsorted(inner.rows)])
        return _Trained(fits, [combiner, for_new], prompts, InnerScores(inner.rows, scores))

    def _combiner(
        self, plan: Plan, fits: dict[Recipe, Fit], new_prompts: bool
    ) -> tuple[Combiner, InnerScores]:
        """For known prompts or for new ones, and its own scores of the essays that it learns from."""
        corpus, train, seed = self.corpus, plan.split.train, self.settings.seed
        tested = tested_rows(plan.inner if new_prompts else plan.by_writer)
        # An essay that is tested twice takes its later score, which is the one without its prompt.
        places = np.empty(len(corpus.targets), np.int64)
        places[tested] = np.arange(len(tested))
        rows = np.sort(np.random.default_rng(seed).permutation(np.unique(tested))[:_MOST_COMBINER_ESSAYS])

        weights = weights_of(corpus, rows)
        words = small.mean_words(corpus, train)
        is_short = words < small.SHORT_TEXT_WORDS and not self.is_large
        if is_short:
            # Short texts are pieces of longer ones, even where no author column says so. So they count as
            # the essays that their words would fill, or as their writers if those are fewer.
            weights *= min(words / _WORDS_OF_AN_ESSAY, len(np.unique(corpus.groups[train])) / len(train))
        combiner, scores = fit_combiner(
            np.array([fit.inner[places[rows]] for fit in fits.values()], np.float64),
            np.searchsorted(np.unique(corpus.targets[train]), corpus.targets[rows]),
            corpus.groups[rows],
            [recipe.prior for recipe in fits],
            seed,
            weights,
            corrects=not new_prompts,  # Which L1s are confused changes with the prompt.
            is_short=is_short,
        )
        return combiner, InnerScores(rows, scores)

    @cached_property
    def _words(self) -> NgramCounts:
        return count_essays(self.runner, self.corpus, SINGLE_WORDS)


SYSTEM = EnsembleSystem
