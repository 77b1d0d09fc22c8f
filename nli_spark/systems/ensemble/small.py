"""The members of a corpus whose features fit in one process: its inner splits, and their fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.trainable import require_memory
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import SINGLE_WORDS, TextNgrams
from nli_spark.features.sparse.weighting import MIN_WRITERS, Tfidf
from nli_spark.features.substitutions import Substitutions
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.systems.ensemble.learners import Examples, Learner, exact_ridge, iterative_ridge, naive_bayes
from nli_spark.systems.interface import Rows, Split, grouped_splits
from nli_spark.systems.member import CHARACTERS, WORDS, Features, Fit, Member, Plan, Recipe, weights_of

SHORT_TEXT_WORDS = 30  # on average
_MOST_PROMPT_SETS = 10
_MOST_PROMPT_SETS_OF_A_SAMPLE = 3  # each takes a regression of its own
_SAMPLE_EVERY = 4  # writers
# A short text says less of its L1, so ridge regression fits it less closely: the penalty is
# (_WORDS_FOR_PENALTY_1 / the mean words of a text) ** 2, within _PENALTY_RANGE.
_WORDS_FOR_PENALTY_1 = 18
_PENALTY_RANGE = 0.05, 2.0
_NAIVE_BAYES_PRIOR = 0.1
_FRAME_WORDS = 160
_BYTES_OF_A_PAIR_OF_ESSAYS = 20  # in the kernel of one member, at its peak


def frames(ngrams: TextNgrams, texts: Sequence[str], writers: Rows) -> TextNgrams:
    """Word n-grams in which all but the words that most writers use are one blank, as in "the _ of _ ,"."""
    words = _count(SINGLE_WORDS, texts)
    users = words.users(writers)
    commonest = np.argsort(-users, kind="stable")[:_FRAME_WORDS]
    kept = words.keys[commonest[users[commonest] >= MIN_WRITERS]]
    return replace(ngrams, kept_words=tuple(kept.tolist()))


_OF_ANY_TEXT = Recipe("characters", CHARACTERS, "log"), Recipe("words", WORDS, "presence")
RECIPES = (
    *_OF_ANY_TEXT,
    Recipe("substitutions", SINGLE_WORDS, "root", 0.3, Substitutions.fit),
    Recipe("frames", replace(SINGLE_WORDS, order=3), "root", 0.3, frames),
)


def plan(settings: Settings, corpus: Corpus, split: Split) -> Plan:
    """Exact ridge regression can leave out each writer in turn. The iterative one leaves out a sample."""
    train, most_sets = split.train, _MOST_PROMPT_SETS
    essays = pd.DataFrame({"l1": corpus.targets[train], "writer": corpus.groups[train]})
    # Without an L1's only writer no member knows that L1, so their scores say nothing of their worth.
    is_tested = essays.groupby("l1")["writer"].transform("nunique") > 1
    if len(train) > settings.ensemble.kernel_essays:
        l1s = essays[is_tested].groupby("writer")["l1"].first().sample(frac=1, random_state=settings.seed)
        is_tested = essays["writer"].isin(l1s.index[l1s.groupby(l1s).cumcount() % _SAMPLE_EVERY == 0])
        train, most_sets = train[~is_tested], _MOST_PROMPT_SETS_OF_A_SAMPLE
    tested = split.train[is_tested]
    by_prompt = [
        Split(own.name, np.intersect1d(own.train, train), np.intersect1d(own.test, tested))
        for own in prompt_splits(corpus, split.train, most_sets)
    ]
    usable = [own for own in by_prompt if len(own.train) and len(own.test)]
    return Plan(split, [Split("writers", train, tested)], usable)


def prompt_splits(corpus: Corpus, rows: Rows, most_sets: int) -> list[Split]:
    """One for each set of prompts. It tests the essays whose L1 has another writer outside the set."""
    prompts, splits = prompt_numbers(corpus, rows), []
    for split in grouped_splits(np.arange(len(rows)), np.zeros_like(prompts), prompts, most_sets, seed=0):
        train, test = rows[split.train], rows[split.test]
        outside = pd.Series(corpus.groups[train]).groupby(corpus.targets[train]).nunique()
        others = outside.reindex(corpus.targets[test], fill_value=0).to_numpy()
        others = others - np.isin(corpus.groups[test], corpus.groups[train])
        if (others > 0).any() and len(outside) > 1:
            splits.append(Split(split.name, train, test[others > 0]))
    return splits


def prompt_numbers(corpus: Corpus, rows: Rows) -> Rows:
    """From 0. Essays with no prompt count as one more prompt."""
    return pd.factorize(corpus.essays["prompt"].iloc[rows], use_na_sentinel=False)[0]


def mean_words(corpus: Corpus, rows: Rows) -> float:
    return float(corpus.essays["words"].iloc[rows].mean())


@dataclass(frozen=True)
class _Fold:
    """What a task needs to fit a member to one plan."""

    split: Split
    examples: Examples
    recipes: Sequence[Recipe]
    ridge: Learner
    has_naive_bayes: bool


def fit_members(
    settings: Settings, runner: Runner, corpus: Corpus, plans: Sequence[Plan]
) -> list[dict[Recipe, Fit]]:
    """For each plan, its members' fits, for the L1s that it trains on. A task has one recipe in all plans."""
    folds = [_fold(settings, corpus, plan) for plan in plans]
    essays = max((len(fold.split.train) for fold in folds if fold.ridge is exact_ridge), default=0)
    at_once = min(runner.cores, max((len(fold.recipes) for fold in folds), default=0))
    needed = _BYTES_OF_A_PAIR_OF_ESSAYS * essays**2 * at_once
    require_memory(needed, f"Inverting the kernels of {essays:,} essays", "Lower ensemble.kernel_essays.")
    texts = corpus.annotated["text"].to_pylist()
    fits: list[dict[Recipe, Fit]] = [{} for _ in plans]
    with progress("Fitting the ensemble's members"):
        for by_fold in runner.map_batches(partial(_fit_recipe, texts, folds), RECIPES):
            for own, found in zip(fits, by_fold, strict=True):
                own.update(found)
    return fits


def _fold(settings: Settings, corpus: Corpus, plan: Plan) -> _Fold:
    """Every choice rests on the plan's training essays alone."""
    train = plan.split.train
    words = mean_words(corpus, train)
    places = train.searchsorted  # A learner numbers the texts by their places in `train`.
    examples = Examples(
        targets=np.unique(corpus.targets[train], return_inverse=True)[1],
        writers=corpus.groups[train],
        weights=weights_of(corpus, train),
        penalty=float(np.clip((_WORDS_FOR_PENALTY_1 / words) ** 2, *_PENALTY_RANGE)),
        splits=[Split(own.name, places(own.train), places(own.test)) for own in plan.inner],
    )
    ridge = exact_ridge if len(train) <= settings.ensemble.kernel_essays else iterative_ridge
    if settings.ensemble.language_models and words >= SHORT_TEXT_WORDS:
        return _Fold(plan.split, examples, RECIPES, ridge, has_naive_bayes=False)
    return _Fold(plan.split, examples, _OF_ANY_TEXT, ridge, has_naive_bayes=settings.ensemble.language_models)


def _fit_recipe(texts: Sequence[str], folds: Sequence[_Fold], recipe: Recipe) -> list[dict[Recipe, Fit]]:
    """For each fold, a fit by each of its learners. `texts` are the corpus's."""
    # Fixed features are counted once for all folds. Learnt ones are new in each.
    fixed = None if recipe.learn_features else _count(recipe.ngrams, texts)
    return [_fit_fold(texts, fold, recipe, fixed) if recipe in fold.recipes else {} for fold in folds]


def _fit_fold(
    texts: Sequence[str], fold: _Fold, recipe: Recipe, fixed: NgramCounts | None
) -> dict[Recipe, Fit]:
    train, test, writers = fold.split.train, fold.split.test, fold.examples.writers
    features: Features = recipe.ngrams
    if recipe.learn_features:
        features = recipe.learn_features(recipe.ngrams, [texts[row] for row in train], writers)
    counts = fixed or _count(features, texts)
    training = counts.take(train)
    tfidf = Tfidf.of_writers(training, writers, recipe.damping)
    rows, test_rows = tfidf.transform(training), tfidf.transform(counts.take(test))
    del training  # The kernel needs the room.

    def fit(learner: Learner) -> Fit:
        linear, inner = learner(rows, fold.examples)
        members = [] if len(test) else [Member(features, tfidf, linear)]
        return Fit(linear.scores(test_rows), np.vstack(inner), members)

    fits = {recipe: fit(fold.ridge)}
    if fold.has_naive_bayes:
        fits[replace(recipe, name=f"{recipe.name}, naive Bayes", prior=_NAIVE_BAYES_PRIOR)] = fit(naive_bayes)
    return fits


def _count(features: Features, texts: Sequence[str]) -> NgramCounts:
    """A few texts at a time, as counting takes far more memory than the counts."""
    blocks = in_blocks([pa.record_batch({"text": pa.array(texts, pa.string())})])
    return NgramCounts.stacked([features.count(block["text"].to_pylist()) for block in blocks])
