"""The members of a corpus whose features stay in shards: inner splits, choice of members, and fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.sparse.text import SINGLE_WORDS, TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.systems.ensemble.learners import Examples, iterative_ridge
from nli_spark.systems.ensemble.small import frames, prompt_splits
from nli_spark.systems.interface import Rows, Split, grouped_splits
from nli_spark.systems.linear import calibration_splits
from nli_spark.systems.member import CHARACTERS, WORDS, Fit, Plan, Recipe, tested_rows
from nli_spark.systems.sharded import fit_ridges

_WORDS = Recipe("word n-grams up to 2", WORDS, "presence")
_PHRASES = Recipe("word n-grams up to 3", TextNgrams("words", 3, lowercase=False), "presence")
_FRAMES = Recipe("frames of common words up to 4", replace(SINGLE_WORDS, order=4), "log")
_CHARACTERS = Recipe("character n-grams up to 5", CHARACTERS, "log")
_PENALTY = 0.5
_FEWEST_COMBINER_ESSAYS = 20_000
_SAMPLE_WORDS = 200_000
_FOLDS = 3
# Up to this many training words every member is fitted. Above it, a member must earn its cost on the sample:
# for each time the cost of _WORDS, it must take this share off the squared error of the cheaper members.
WORDS_FOR_EVERY_MEMBER = 5_000_000
_LEAST_GAIN = 0.002


def plan(settings: Settings, corpus: Corpus, split: Split) -> Plan:
    """Each inner split costs a regression, so they serve one combiner: for new prompts, or for known ones."""
    train, writers, seed = split.train, corpus.groups, settings.seed
    by_prompt = prompt_splits(corpus, train, _FOLDS) if settings.new_prompts else []
    if 2 * len(tested_rows(by_prompt)) < len(train):
        return Plan(split, calibration_splits(corpus, train, seed, _FEWEST_COMBINER_ESSAYS))
    # A set of prompts may have essays of nearly every writer, so only a fold of the writers is tested.
    by_writer, by_both = grouped_splits(train, corpus.targets, writers, len(by_prompt), seed), []
    for of_prompts, of_writers in zip(by_prompt, by_writer, strict=False):
        others, test = of_prompts.train, np.intersect1d(of_prompts.test, of_writers.test)
        by_both.append(Split(of_prompts.name, others[~np.isin(writers[others], writers[test])], test))
    return Plan(split, by_prompt=by_both)


def fit_members(
    settings: Settings, runner: Runner, corpus: Corpus, plans: Sequence[Plan]
) -> list[dict[Recipe, Fit]]:
    """For each plan, its members' fits, for the L1s that it trains on. Features are counted once for all."""
    with progress("Choosing the members"):
        chosen = [_recipes(settings, runner, corpus, plan.split.train) for plan in plans]
    fits: list[dict[Recipe, Fit]] = [{} for _ in plans]
    for recipe in dict.fromkeys(recipe for recipes in chosen for recipe in recipes):
        numbers = [number for number, recipes in enumerate(chosen) if recipe in recipes]
        found = fit_ridges(runner, corpus, [recipe], [plans[number] for number in numbers], _PENALTY)
        for number, fit in zip(numbers, found, strict=True):
            l1s = np.unique(corpus.targets[plans[number].split.train])
            fits[number][recipe] = Fit(fit.test[:, l1s], fit.inner[:, l1s], fit.members)
    return fits


def _recipes(settings: Settings, runner: Runner, corpus: Corpus, train: Rows) -> list[Recipe]:
    """They are chosen on a sample of the training essays alone, as are the words that frames keep."""
    if not settings.ensemble.language_models:
        return [_WORDS, _CHARACTERS]
    words = corpus.essays["words"].to_numpy()
    shuffled = np.random.default_rng(settings.seed).permutation(train)
    sample = corpus.subset(np.sort(shuffled[: np.searchsorted(words[shuffled].cumsum(), _SAMPLE_WORDS) + 1]))
    texts = sample.map_essays(runner, lambda block: block["text"].to_pylist())
    of_frames = replace(_FRAMES, ngrams=frames(_FRAMES.ngrams, texts, sample.groups))
    recipes = [_WORDS, _PHRASES, of_frames, _CHARACTERS]
    if words[train].sum() <= WORDS_FOR_EVERY_MEMBER:
        return recipes
    kept = worth_their_cost(recipes, texts, sample.targets, sample.groups)
    if dropped := [recipe.name for recipe in recipes if recipe not in kept]:
        log.info("Left out, as they add too little on a sample: %s.", "; ".join(dropped))
    return kept


def worth_their_cost(recipes: list[Recipe], texts: list[str], targets: Rows, writers: Rows) -> list[Recipe]:
    """The first, and each further one that improves enough on those kept before it, for new writers."""
    splits = grouped_splits(np.arange(len(texts)), targets, writers, _FOLDS, seed=0)
    if len(splits) < _FOLDS:
        return recipes
    examples = Examples(targets, writers, np.ones(len(texts)), _PENALTY, splits)
    wanted = (examples.wanted - examples.wanted.mean(axis=0))[tested_rows(splits)].ravel()
    scores, costs = {}, {}
    for recipe in recipes:
        counts = recipe.ngrams.count(texts)
        # As in the shards, a row's length is that of the n-grams that are kept.
        tfidf = replace(Tfidf.of_writers(counts, writers, recipe.damping), unseen_idf=0.0)
        _, left_out = iterative_ridge(tfidf.transform(counts), examples)
        scores[recipe], costs[recipe] = np.vstack(left_out).ravel(), counts.matrix.nnz

    def squared_error(members: list[Recipe]) -> float:
        _, distance = nnls(np.column_stack([scores[member] for member in members]), wanted)
        return float(distance**2)

    kept = recipes[:1]
    for recipe in recipes[1:]:
        least_gain = _LEAST_GAIN * costs[recipe] / costs[recipes[0]]
        if squared_error([*kept, recipe]) < (1 - least_gain) * squared_error(kept):
            kept.append(recipe)
    return kept
