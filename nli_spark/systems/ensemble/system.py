"""Cross-validation and training of the ensemble, and which members it has."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.schema import Layer
from nli_spark.features.background import background_models, general_text, has_background
from nli_spark.features.general_text import GeneralText
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.stored_models import check_reference
from nli_spark.features.streams import Family, layers_of
from nli_spark.lm.loading import require_loadable
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.frame_member import FrameMember
from nli_spark.systems.ensemble.inner_splits import MOST_PROMPT_SETS, fold_of, prompt_splits
from nli_spark.systems.ensemble.kernel_member import KernelMember
from nli_spark.systems.ensemble.language_member import LanguageMember
from nli_spark.systems.ensemble.member import Fold, Member
from nli_spark.systems.ensemble.substitution_member import SubstitutionMember
from nli_spark.systems.ensemble.training import train
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System
from nli_spark.systems.linear.fitting import in_parallel

KERNELS = (
    KernelMember(TextNgrams("characters", 5, lowercase=False, layout=True), damping="log"),
    KernelMember(TextNgrams("words", 2, lowercase=True), damping="presence"),
)
_FRAMES = FrameMember(TextNgrams("words", 3, lowercase=True), damping="root")
_FEATURES_OF_A_WORD = 15  # non-zero ones in all the kernels, about

Task = tuple[Fold, Sequence[Any]]  # with what each member has prepared for it


class EnsembleSystem(System):
    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        families = _wanted_families(settings)
        if settings.new_prompts:
            # Tags, where the settings name a tagger, then serve the explanations alone.
            return layers_of(families) | {"tokens"}
        if not families:
            return frozenset()
        check_reference(settings.cross_entropy)
        require_loadable(max(family.order for family in families))
        return layers_of(families)

    @staticmethod
    def usable_layers(settings: Settings, corpus: Corpus) -> frozenset[Layer]:
        """Only the annotator's: new essays and the background need not be CoNLL-U, as these may be."""
        return corpus.annotator.layers

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        tasks, corpus = self._tasks(splits), self.corpus
        fit = partial(_held_out, self._members, self.settings)
        with progress("Fitting the ensemble"):
            results = in_parallel(fit, tasks, _FEATURES_OF_A_WORD * corpus.words)

        def for_every_label(known: Scores, split: Split) -> Scores:
            padded = np.full((len(known), len(corpus.labels)), -np.inf)
            padded[:, np.unique(corpus.targets[split.train])] = known
            return padded

        return [
            HeldOut(
                for_every_label(test, split), InnerScores(inner.rows, for_every_label(inner.scores, split))
            )
            for (test, inner), split in zip(results, splits, strict=True)
        ]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows = np.arange(len(self.corpus.targets))
        [(fold, prepared)] = self._tasks([Split("all", rows, rows[:0])])
        with progress("Fitting the ensemble"):
            trained = train(self._members, prepared, fold, self.settings)
        combiner, names = trained.combiner, [member.name for member in trained.members]
        members = [
            member.combined(*own) for member, own in zip(trained.members, combiner.parts(), strict=True)
        ]
        description = {
            "members": [
                {
                    "kind": member.kind,
                    **member.save(self.settings, self.cache, self.runner, self.corpus, folder),
                }
                for member in members
            ],
            "intercepts": combiner.intercepts.tolist(),
            "member_weights": dict(zip(names, combiner.member_weights.tolist(), strict=True)),
        }
        return description, trained.inner

    @cached_property
    def _members(self) -> list[Member]:
        annotator = self.corpus.annotator
        families = [family for family in _wanted_families(self.settings) if family.layer in annotator.layers]
        if self.settings.new_prompts:
            # No language models: with the prompt left out, the combiner gives them next to no weight.
            return [*KERNELS, _FRAMES, SubstitutionMember(self._general_text(families))]
        if has_background(self.settings) and not families:
            log.warning("With these settings the ensemble has no language models, and uses no background.")
        background = (
            background_models(self.settings, self.cache, self.runner, annotator, families) if families else {}
        )
        return [*KERNELS, *(LanguageMember(family, background.get(family)) for family in families)]

    def _general_text(self, families: Sequence[Family]) -> GeneralText | None:
        if of_tokens := [family for family in families if family.kind == "tokens"]:
            # It refuses a background that does not fit these essays.
            background_models(self.settings, self.cache, self.runner, self.corpus.annotator, [max(of_tokens)])
        general = general_text(self.settings, self.cache, self.runner, self.corpus)
        if has_background(self.settings) and not (general and general.trigrams.size):
            log.warning(
                "For new prompts the background is not used: it takes an ARPA model of tokens, with trigrams "
                "within its first 256 MB."
            )
        return general

    def _tasks(self, splits: Sequence[Split]) -> list[Task]:
        corpus, settings = self.corpus, self.settings
        most_essays = settings.ensemble.kernel_essays
        prompts = _prompt_numbers(corpus) if settings.new_prompts else None
        folds = [
            fold_of(split, corpus.targets, corpus.groups, prompts, most_essays, settings.seed)
            for split in splits
        ]
        members = self._members
        with progress("Preparing the ensemble's members"):
            prepared = [
                member.prepare(self.settings, self.cache, self.runner, corpus, folds) for member in members
            ]
        return list(zip(folds, zip(*prepared, strict=True), strict=True))


def _held_out(members: Sequence[Member], settings: Settings, task: Task) -> tuple[Scores, InnerScores]:
    """Only the scores, as the fitted members would be slow to send back from another process."""
    fold, prepared = task
    trained = train(members, prepared, fold, settings)
    return trained.test_scores, trained.inner


def _prompt_numbers(corpus: Corpus) -> Rows:
    """Essays with no prompt count as one more prompt."""
    prompts, names = pd.factorize(corpus.essays["prompt"], use_na_sentinel=False)
    splits = prompt_splits(corpus.targets, corpus.groups, prompts, MOST_PROMPT_SETS)
    if 2 * sum(len(split.test) for split in splits) < len(prompts):
        cause = "Most essays' L1s were written on one prompt alone"
        if len(names) == 1:
            cause = f"The essays have {'no' if pd.isna(names[0]) else 'one'} prompt"
        log.warning(
            "%s, which is too few to leave any out. The ensemble is tuned without the writer alone there, "
            "so on new prompts its probabilities will be too sure.",
            cause,
        )
    return prompts


def _wanted_families(settings: Settings) -> list[Family]:
    """Those of the cross-entropy system, so that one `build_background` serves both.

    Its character models are left out: they cost the most, and add nothing to the character kernel.
    """
    names = settings.cross_entropy.families if settings.ensemble.language_models else ()
    families = [Family.parse(name, settings.cross_entropy.lowercase) for name in names]
    return [family for family in families if family.kind != "characters"]


SYSTEM = EnsembleSystem
