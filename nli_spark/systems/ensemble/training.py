"""The members of each fold: which it has, its inner splits, and their fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Damping, Tfidf
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import Floats
from nli_spark.settings import Settings
from nli_spark.systems.ensemble.learners import Examples, exact_ridge, iterative_ridge, naive_bayes
from nli_spark.systems.ensemble.member import CHARACTERS, MIN_WRITERS, WORDS, Features, KernelMember
from nli_spark.systems.ensemble.prompts import SINGLE_WORDS
from nli_spark.systems.interface import Rows, Split, grouped_splits

_MOST_PROMPT_SETS = 10
_MOST_PROMPT_SETS_OF_A_SAMPLE = 3  # each takes a regression of its own
_SAMPLE_EVERY = 4  # writers
_SHORT_TEXT_WORDS = 30
# A short text says less of its L1, so ridge regression fits it less closely: the penalty is
# (_WORDS_FOR_PENALTY_1 / the mean words of a text) ** 2, within _PENALTY_RANGE.
_WORDS_FOR_PENALTY_1 = 18
_PENALTY_RANGE = 0.05, 2.0
_WORDS_OF_AN_ESSAY = 100
_NAIVE_BAYES_PRIOR = 0.1
_FRAME_WORDS = 160
_CHARACTERS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Recipe:
    """How one member is made."""

    name: str
    features: TextNgrams | Callable[[Sequence[str], Rows], Features]  # or learnt from texts and writers
    damping: Damping
    prior: float  # of its ridge regression's weight in the combiner


def frames(texts: Sequence[str], writers: Rows) -> TextNgrams:
    """Word n-grams in which all but the words that most writers use are one blank, as in "the _ of _ ,"."""
    words = count_texts(SINGLE_WORDS, texts)
    users = words.users(writers)
    commonest = np.argsort(-users, kind="stable")[:_FRAME_WORDS]
    kept = words.keys[commonest[users[commonest] >= MIN_WRITERS]]
    return replace(SINGLE_WORDS, order=3, kept_words=tuple(kept.tolist()))


def _substitutions(texts: Sequence[str], writers: Rows) -> Substitutions:
    return Substitutions.fit(texts, writers, MIN_WRITERS)


_OF_ANY_TEXT = Recipe("characters", CHARACTERS, "log", 0.6), Recipe("words", WORDS, "presence", 0.6)
_OF_ESSAYS = Recipe("substitutions", _substitutions, "root", 0.3), Recipe("frames", frames, "root", 0.3)
RECIPES = _OF_ANY_TEXT + _OF_ESSAYS


@dataclass(frozen=True)
class Fold:
    """The first of `examples.splits` leaves out writers alone. It tests all that the combiner learns from.

    Each further one also leaves out a set of prompts.
    """

    split: Split
    examples: Examples
    prompts: Rows  # of the training texts, numbered from 0
    is_exact: bool  # whether the kernel is inverted, as it is up to ensemble.kernel_essays essays
    is_short: bool  # whether the texts have fewer than _SHORT_TEXT_WORDS words on average
    recipes: Sequence[Recipe]
    has_naive_bayes: bool
    independence: float  # how much of an independent example one text is


@dataclass(frozen=True)
class Fit:
    """What one learner has made of one member's features in one fold. Scores are [texts, L1s]."""

    name: str
    prior: float
    without_writer: Floats  # of the texts that the combiner learns from
    without_prompt: Floats  # of the same texts; without the writer alone where no prompt could be left out
    test: Floats
    member: KernelMember | None  # for a fold that tests nothing, and so is to be stored


def plan_fold(settings: Settings, corpus: Corpus, split: Split) -> Fold:
    """Every choice rests on the split's training essays alone."""
    essays = corpus.essays.iloc[split.train]
    targets, writers = (
        np.unique(values[split.train], return_inverse=True)[1] for values in (corpus.targets, corpus.groups)
    )
    # Essays with no prompt count as one more prompt.
    prompts = pd.factorize(essays.reindex(columns=["prompt"])["prompt"], use_na_sentinel=False)[0]
    weights = np.ones(len(targets)) if corpus.weights is None else corpus.weights[split.train]
    is_exact = len(targets) <= settings.ensemble.kernel_essays
    splits = _inner_splits(targets, writers, prompts, is_exact, settings.seed)
    words = float(essays["words"].mean())
    penalty = float(np.clip((_WORDS_FOR_PENALTY_1 / words) ** 2, *_PENALTY_RANGE))
    is_short, has_models = words < _SHORT_TEXT_WORDS, settings.ensemble.language_models
    recipes = RECIPES if has_models and not is_short else _OF_ANY_TEXT
    examples = Examples(targets, writers, weights / weights.mean(), penalty, splits)
    # Short texts are pieces of longer ones, even where no author column says so.
    independence = min(words / _WORDS_OF_AN_ESSAY, (writers.max() + 1) / len(writers)) if is_short else 1.0
    return Fold(split, examples, prompts, is_exact, is_short, recipes, has_models and is_short, independence)


def prompt_splits(targets: Rows, writers: Rows, prompts: Rows, most_sets: int) -> list[Split]:
    """One for each set of prompts. It tests the essays whose L1 has another writer outside the set.

    The other essays' scores would say nothing of a member's worth, as it could not know their L1.
    """
    rows, splits = np.arange(len(targets)), []
    for split in grouped_splits(rows, np.zeros_like(rows), prompts, most_sets, seed=0):
        outside = pd.Series(writers[split.train]).groupby(targets[split.train]).nunique()
        others = outside.reindex(targets[split.test], fill_value=0).to_numpy()
        others = others - np.isin(writers[split.test], writers[split.train])
        if (others > 0).any() and len(outside) > 1:
            splits.append(Split(split.name, split.train, split.test[others > 0]))
    return splits


def _inner_splits(targets: Rows, writers: Rows, prompts: Rows, is_exact: bool, seed: int) -> list[Split]:
    """Exact ridge regression can leave out each writer in turn. The iterative one leaves out a sample."""
    rows = np.arange(len(targets))
    # Without an L1's only writer no member knows that L1, so their scores say nothing of their worth.
    tested = rows[pd.Series(writers).groupby(targets).transform("nunique") > 1]
    train, most_sets = rows, _MOST_PROMPT_SETS
    if not is_exact:
        l1s = pd.Series(targets[tested]).groupby(writers[tested]).first().sample(frac=1, random_state=seed)
        is_sampled = np.isin(writers, l1s.index[l1s.groupby(l1s).cumcount() % _SAMPLE_EVERY == 0])
        train, tested, most_sets = rows[~is_sampled], rows[is_sampled], _MOST_PROMPT_SETS_OF_A_SAMPLE
    by_prompt = [
        Split(split.name, np.intersect1d(split.train, train), np.intersect1d(split.test, tested))
        for split in prompt_splits(targets, writers, prompts, most_sets)
    ]
    usable = [split for split in by_prompt if len(split.train) and len(split.test)]
    return [Split("writers", train, tested), *usable]


def fit_member(texts: Sequence[str], folds: Sequence[Fold], recipe: Recipe) -> list[list[Fit]]:
    """For each fold, a fit by each of its learners. `texts` are the corpus's."""
    fits: list[list[Fit]] = [[] for _ in folds]
    counted = None
    for fold, own in zip(folds, fits, strict=True):
        if recipe not in fold.recipes:
            continue
        given, training = recipe.features, [texts[row] for row in fold.split.train]
        features = given(training, fold.examples.writers) if callable(given) else given
        # Fixed features are counted once for all folds. Learnt ones are new in each fold.
        if features is not counted:
            counted, counts = features, count_texts(features, texts)
        own.extend(_fit_learners(recipe, features, counts, fold))
    return fits


def _fit_learners(recipe: Recipe, features: Features, counts: NgramCounts, fold: Fold) -> list[Fit]:
    examples, training = fold.examples, counts.take(fold.split.train)
    writers = examples.writers.max() + 1
    tfidf = Tfidf.fit(counts.keys, training.users(examples.writers), writers, MIN_WRITERS)
    tfidf = tfidf.for_kernel(writers, recipe.damping)
    rows, test_rows = tfidf.transform(training), tfidf.transform(counts.take(fold.split.test))
    del training
    learners = [(recipe.name, recipe.prior, exact_ridge if fold.is_exact else iterative_ridge)]
    if fold.has_naive_bayes:
        learners.append((f"{recipe.name}, naive Bayes", _NAIVE_BAYES_PRIOR, naive_bayes))
    (by_writer, *by_prompt), fits = examples.splits, []
    for name, prior, learn in learners:
        linear, (without_writer, *others) = learn(rows, examples)
        without_prompt = without_writer.copy()
        for split, scores in zip(by_prompt, others, strict=True):
            without_prompt[np.searchsorted(by_writer.test, split.test)] = scores
        member = None if len(fold.split.test) else KernelMember(features, tfidf, linear)
        fits.append(Fit(name, prior, without_writer, without_prompt, linear.scores(test_rows), member))
    return fits


def count_texts(features: Features, texts: Sequence[str]) -> NgramCounts:
    """A few texts at a time, as counting takes far more memory than the counts."""
    blocks = np.cumsum([len(text) for text in texts]) // _CHARACTERS_AT_ONCE
    bounds = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(texts)]
    return NgramCounts.stacked([features.count(texts[start:end]) for start, end in pairwise(bounds)], 0)
