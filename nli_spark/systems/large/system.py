"""The ensemble of a large corpus: its members, their fits in shards, and the combiner on the driver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.optimize import nnls

from nli_spark.annotate.schema import Layer
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.ensemble.combiner import Combiner, fit_combiner
from nli_spark.systems.ensemble.member import CHARACTERS, MIN_WRITERS, WORDS, KernelMember
from nli_spark.systems.ensemble.training import frames, prompt_splits
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System, grouped_splits
from nli_spark.systems.large.ridge import Features, Fitted, Plan, fit_ridges
from nli_spark.systems.linear import Floats, calibration_splits, solve_ridges

_WORDS = Features(WORDS, "presence")
_PHRASES = Features(TextNgrams("words", 3, lowercase=False), "presence")
_CHARACTERS = Features(CHARACTERS, "log")
_FRAME_ORDER = 4
_PENALTY = 0.5
_PRIOR = 0.6
_INNER_FOLDS = 3
_COMBINER_ESSAYS = 20_000  # it learns from at least this many, where there are, and at most twice that
_SAMPLE_WORDS = 200_000
# Up to this many training words every member is fitted. Above it, a member must earn its cost on the sample:
# for each time the cost of _WORDS, it must take this share off the squared error of the cheaper members.
WORDS_FOR_EVERY_MEMBER = 5_000_000
_LEAST_GAIN = 0.002


@dataclass(frozen=True)
class _Trained:
    members: dict[Features, Fitted]
    combiner: Combiner
    test: Scores
    inner: InnerScores


class LargeSystem(System):
    """`EnsembleSystem` hands over to it above ensemble.large_words. It writes an `EnsembleClassifier` too."""

    @staticmethod
    def layers(settings: Settings) -> frozenset[Layer]:
        return frozenset()

    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        return [HeldOut(trained.test, trained.inner) for trained in self._train(splits)]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        rows = np.arange(len(self.corpus.targets))
        # A split that tests no essay is the final fit, and only such a fit keeps its members' weights.
        [trained] = self._train([Split("all", rows, rows[:0])])
        members = []
        for place, (kind, fitted) in enumerate(trained.members.items()):
            assert fitted.model
            [tfidf], linear = fitted.model
            members.append(KernelMember(kind.ngrams, tfidf, trained.combiner.folded(place, linear)))
        description = EnsembleClassifier(members, trained.combiner.intercepts).save(folder)
        weights = zip(trained.members, trained.combiner.weights.tolist(), strict=True)
        return description | {
            "member_weights": {kind.name: weight for kind, weight in weights}
        }, trained.inner

    def _train(self, splits: Sequence[Split]) -> list[_Trained]:
        """A member's features are counted once for all the splits that have it."""
        plans = [Plan(split, self._inner_splits(split.train)) for split in splits]
        with progress("Choosing the members"):
            chosen = [self._members(split.train) for split in splits]
        fits: list[dict[Features, Fitted]] = [{} for _ in splits]
        for kind in dict.fromkeys(kind for kinds in chosen for kind in kinds):
            numbers = [number for number, kinds in enumerate(chosen) if kind in kinds]
            found = fit_ridges(self.runner, self.corpus, [kind], [plans[n] for n in numbers], _PENALTY)
            for number, fitted in zip(numbers, found, strict=True):
                fits[number][kind] = fitted
        with progress("Combining the members"):
            return [self._combined(plan, own) for plan, own in zip(plans, fits, strict=True)]

    def _inner_splits(self, train: Rows) -> list[Split]:
        """Each tests writers, and with `new_prompts` also prompts, that it does not train on."""
        corpus, seed = self.corpus, self.settings.seed
        if not self.settings.new_prompts:
            return calibration_splits(corpus, train, seed, _COMBINER_ESSAYS)
        prompts, _ = pd.factorize(corpus.essays["prompt"].iloc[train], use_na_sentinel=False)
        by_prompt = prompt_splits(corpus.targets[train], corpus.groups[train], prompts, _INNER_FOLDS)
        if 2 * sum(len(split.test) for split in by_prompt) < len(train):
            log.warning("The essays have too few prompts to leave any out, so only writers are left out.")
            return calibration_splits(corpus, train, seed, _COMBINER_ESSAYS)
        # A set of prompts may have essays of nearly every writer, so only a fold of the writers is tested.
        by_writer, splits = grouped_splits(train, corpus.targets, corpus.groups, len(by_prompt), seed), []
        for of_prompts, of_writers in zip(by_prompt, by_writer, strict=False):
            others, test = train[of_prompts.train], np.intersect1d(train[of_prompts.test], of_writers.test)
            splits.append(Split("", others[~np.isin(corpus.groups[others], corpus.groups[test])], test))
        return splits

    def _members(self, train: Rows) -> list[Features]:
        """They are chosen on a sample of the training essays alone, as are the words that frames keep."""
        if not self.settings.ensemble.language_models:
            return [_WORDS, _CHARACTERS]
        corpus, words = self.corpus, self.corpus.essays["words"].to_numpy()
        shuffled = np.random.default_rng(self.settings.seed).permutation(train)
        sample = np.sort(shuffled[: np.searchsorted(words[shuffled].cumsum(), _SAMPLE_WORDS) + 1])

        def sampled(batch: pa.RecordBatch, rows: Rows) -> list[tuple[int, str]]:
            is_sampled = np.isin(rows, sample)
            return list(zip(rows[is_sampled], batch["text"].filter(is_sampled).to_pylist(), strict=True))

        texts = [text for _, text in sorted(chain.from_iterable(corpus.map_batches(self.runner, sampled)))]
        of_frames = Features(replace(frames(texts, corpus.groups[sample]), order=_FRAME_ORDER), "log")
        kinds = [_WORDS, _PHRASES, of_frames, _CHARACTERS]
        if words[train].sum() <= WORDS_FOR_EVERY_MEMBER:
            return kinds
        kept = worth_their_cost(kinds, texts, corpus.targets[sample], corpus.groups[sample])
        if dropped := [kind.name for kind in kinds if kind not in kept]:
            log.info("Left out, as they add too little on a sample: %s.", "; ".join(dropped))
        return kept

    def _combined(self, plan: Plan, members: dict[Features, Fitted]) -> _Trained:
        corpus, random = self.corpus, np.random.default_rng(self.settings.seed)
        sample = np.sort(random.permutation(len(plan.inner_rows))[: 2 * _COMBINER_ESSAYS])
        rows = plan.inner_rows[sample]
        known = np.unique(corpus.targets[plan.split.train])
        combiner, inner = fit_combiner(
            np.array([fitted.inner[sample][:, known] for fitted in members.values()], dtype=np.float64),
            np.searchsorted(known, corpus.targets[rows]),
            corpus.groups[rows],
            [_PRIOR] * len(members),
            self.settings.seed,
            weights=None if corpus.weights is None else corpus.weights[rows] / corpus.weights[rows].mean(),
            corrects=not self.settings.new_prompts,
        )
        test = combiner.scores(np.array([fitted.test[:, known] for fitted in members.values()]))

        test, inner = self.for_every_l1(test, plan.split), self.for_every_l1(inner, plan.split)
        return _Trained(members, combiner, test, InnerScores(rows, inner))


def worth_their_cost(
    kinds: Sequence[Features], texts: list[str], targets: Rows, groups: Rows
) -> list[Features]:
    """The first kind, and each further one that improves enough on those kept before it, for new writers."""
    rows = np.arange(len(texts))
    splits = grouped_splits(rows, targets, groups, _INNER_FOLDS, seed=0)
    if len(splits) < _INNER_FOLDS:
        return list(kinds)
    wanted = np.eye(targets.max() + 1)[targets]
    wanted -= wanted.mean(axis=0)
    tried = {kind: _left_out(kind, texts, groups, wanted, splits) for kind in kinds}

    def squared_error(members: list[Features]) -> float:
        return float(
            nnls(np.column_stack([tried[kind][0].ravel() for kind in members]), wanted.ravel())[1] ** 2
        )

    kept = [kinds[0]]
    for kind in kinds[1:]:
        cost = tried[kind][1] / tried[kinds[0]][1]
        if squared_error([*kept, kind]) < (1 - _LEAST_GAIN * cost) * squared_error(kept):
            kept.append(kind)
    return kept


def _left_out(
    kind: Features, texts: list[str], groups: Rows, wanted: Floats, splits: list[Split]
) -> tuple[Floats, int]:
    """Each text's scores from the split that tests it, and the cost: how many counts the texts have."""
    counts, rows = kind.ngrams.count(texts), np.arange(len(texts))
    tfidf = Tfidf.fit(counts.keys, counts.users(groups), len(np.unique(groups)), MIN_WRITERS)
    features = replace(tfidf, damping=kind.damping).transform(counts)
    penalties = np.where([np.isin(rows, split.train) for split in splits], _PENALTY, np.inf)
    _, scores, _ = solve_ridges(lambda columns: features @ (features.T @ columns), wanted, penalties)
    left_out = np.empty_like(wanted)
    for split, own in zip(splits, scores, strict=True):
        left_out[split.test] = own[split.test] - wanted[split.train].mean(axis=0)
    return left_out, counts.matrix.nnz
