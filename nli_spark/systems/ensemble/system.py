"""Cross-validation and training of the ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.corpus.trainable import require_memory
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.ensemble.combiner import INTERCEPT_PENALTY, Combiner, fit_combiner
from nli_spark.systems.ensemble.member import KernelMember
from nli_spark.systems.ensemble.prompts import SINGLE_WORDS, KnownPrompts, blended
from nli_spark.systems.ensemble.training import RECIPES, Fit, Fold, count_texts, fit_member, plan_fold
from nli_spark.systems.interface import HeldOut, InnerScores, Split, System
from nli_spark.systems.large.system import LargeSystem
from nli_spark.systems.linear import LinearModel

_BYTES_OF_A_PAIR_OF_ESSAYS = 20  # in the kernel of one member, at its peak
# Left-out short texts mostly share their source with training texts, and so show little of other sources.
_SHORT_INTERCEPT_PENALTY = 0.1


@dataclass(frozen=True)
class _Combined:
    """One fold's ensemble. Its L1s are those of the fold's training essays."""

    fits: Sequence[Fit]
    combiners: Sequence[Combiner]  # with `prompts` two, for known prompts and for new ones; else one
    prompts: KnownPrompts | None
    inner: InnerScores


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
        if self._large:
            return self._large.held_out(splits, calibrated)
        results = []
        for split, combined in zip(splits, self._fit_folds(splits), strict=True):
            by_member = np.array([fit.test for fit in combined.fits])
            scores = [combiner.scores(by_member) for combiner in combined.combiners]
            if combined.prompts:
                known = combined.prompts.probability([self._texts[row] for row in split.test])
                scores = [blended(scores, known)]
            inner = replace(combined.inner, scores=self.for_every_l1(combined.inner.scores, split))
            results.append(HeldOut(self.for_every_l1(scores[0], split), inner))
        return results

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        if self._large:
            return self._large.fit(folder)
        rows = np.arange(len(self.corpus.targets))
        # A split that tests no essay is the final fit, and only such a fit keeps its members' weights.
        [combined] = self._fit_folds([Split("all", rows, rows[:0])])
        intercepts = np.concatenate([combiner.intercepts for combiner in combined.combiners])
        description = EnsembleClassifier(_members(combined), intercepts, combined.prompts).save(folder)
        names = [fit.name for fit in combined.fits]
        keys = "member_weights", "member_weights_on_new_prompts"
        for key, combiner in zip(keys, combined.combiners, strict=False):
            description[key] = dict(zip(names, combiner.weights.tolist(), strict=True))
        return description, combined.inner

    def _fit_folds(self, splits: Sequence[Split]) -> list[_Combined]:
        folds = [plan_fold(self.settings, self.corpus, split) for split in splits]
        essays = max((len(fold.split.train) for fold in folds if fold.is_exact), default=0)
        needed = (
            _BYTES_OF_A_PAIR_OF_ESSAYS * essays**2 * max((len(fold.recipes) for fold in folds), default=0)
        )
        require_memory(needed, f"Inverting the kernels of {essays:,} essays", "Lower ensemble.kernel_essays.")
        if self.settings.new_prompts and not all(map(_can_leave_out_prompts, folds)):
            log.warning(
                "Most essays' L1s were written on one prompt alone, or have no prompt, so none can be left "
                "out. The ensemble is tuned without the writer alone, and on new prompts will be too sure."
            )
        with progress("Fitting the ensemble's members"):
            by_recipe = list(self.runner.map_batches(partial(fit_member, self._texts, folds), RECIPES))
        with progress("Combining the members"):
            # `by_recipe` is [recipes][folds][learners]. Each fold needs one flat list of all its fits.
            by_fold = (list(chain(*own)) for own in zip(*by_recipe, strict=True))
            return [self._combined(fold, fits) for fold, fits in zip(folds, by_fold, strict=True)]

    def _combined(self, fold: Fold, fits: Sequence[Fit]) -> _Combined:
        examples, tested = fold.examples, fold.examples.splits[0].test
        rows = fold.split.train[tested]
        combine = partial(
            fit_combiner,
            targets=examples.targets[tested],
            groups=examples.writers[tested],
            priors=[fit.prior for fit in fits],
            seed=self.settings.seed,
            weights=fold.independence * examples.weights[tested],
            intercept_penalty=_SHORT_INTERCEPT_PENALTY if fold.is_short else INTERCEPT_PENALTY,
        )
        # Which L1s are confused changes with the prompt, so there are no corrections for new prompts.
        for_new = partial(combine, np.array([fit.without_prompt for fit in fits]), corrects=False)
        for_known = partial(combine, np.array([fit.without_writer for fit in fits]))
        if self.settings.new_prompts or not _can_leave_out_prompts(fold):
            combiner, inner = for_new() if self.settings.new_prompts else for_known()
            return _Combined(fits, [combiner], None, InnerScores(rows, inner))
        (known_combiner, on_known), (new_combiner, on_new) = for_known(), for_new()
        prompts, known = KnownPrompts.fit(self._words.take(fold.split.train), examples.writers, fold.prompts)
        inner = blended([on_known, on_new], known[tested])
        return _Combined(fits, [known_combiner, new_combiner], prompts, InnerScores(rows, inner))

    @cached_property
    def _large(self) -> LargeSystem | None:
        """What takes over where the features would not fit on the driver."""
        if self.corpus.words <= self.settings.ensemble.large_words:
            return None
        return LargeSystem(self.settings, self.cache, self.runner, self.corpus)

    @cached_property
    def _texts(self) -> list[str]:
        return self.corpus.take(np.arange(len(self.corpus.targets)))["text"].to_pylist()

    @cached_property
    def _words(self) -> NgramCounts:
        return count_texts(SINGLE_WORDS, self._texts)


def _can_leave_out_prompts(fold: Fold) -> bool:
    """Whether more than half of the combiner's texts can also be scored with their prompt left out."""
    by_writer, *by_prompt = fold.examples.splits
    return 2 * sum(len(split.test) for split in by_prompt) > len(by_writer.test)


def _members(combined: _Combined) -> list[KernelMember]:
    """Multiply the combiners into the weights. The learners of the same features become one member."""
    members = []
    learned = [(place, fit.member) for place, fit in enumerate(combined.fits) if fit.member]
    for _, group in groupby(learned, key=lambda each: each[1].features.name):
        own, weights, intercepts = list(group), [], []
        for combiner in combined.combiners:
            shares = [combiner.folded(place, member.linear) for place, member in own]
            weights.append(sum(share.weights for share in shares))
            intercepts.append(sum(share.intercepts for share in shares))
        members.append(replace(own[0][1], linear=LinearModel(np.hstack(weights), np.hstack(intercepts))))
    return members


SYSTEM = EnsembleSystem
