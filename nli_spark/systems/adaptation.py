"""Adapting a trained system to unlabelled texts, by self-training.

Naive Bayes on character n-grams labels the texts, adds the surest twentieth of each label to its counts,
and labels them again, until all are in. Its scores are then added to the system's, which they outweigh.

Self-training lifts sentences from a new source by many points, and ruins long essays, which it sorts by
topic. So it is first rehearsed on held-out training writers, and applied only if it keeps up there.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.annotate.corpus import Corpus, load_unlabelled
from nli_spark.corpus.metadata import settings_for_test
from nli_spark.errors import InputError
from nli_spark.features.sparse.counts import Keys, NgramCounts
from nli_spark.features.sparse.weighting import MIN_WRITERS, Tfidf
from nli_spark.features.streams import ModelFiles
from nli_spark.features.terms import Contributions, Question
from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import (
    Classifier,
    HeldOut,
    InnerScores,
    KenlmScores,
    Rows,
    Scores,
    Split,
    classifier_class,
    grouped_splits,
)
from nli_spark.systems.linear import LinearModel
from nli_spark.systems.member import CHARACTERS, Member, count_essays
from nli_spark.systems.tfidf.classifier import TfidfClassifier, save_tfidf

_ADAPTER_FOLDER = "adapter"
_ROUNDS = 20
_SMOOTHING = 0.1  # added to each count of an L1 of average size
_ADAPTER_WEIGHT = 3.0  # the spread of its scores, in spreads of the system's
_MOST_WORDS = 1_000_000  # learned from on each side; of more texts, a sample serves
_REHEARSAL_FOLDS = 5
_TOLERATED_LOSS = 0.03  # of accuracy in the rehearsal, whose texts leave adapting little to gain


@dataclass(frozen=True)
class Adaptation:
    adapter: Member | None  # None where the rehearsal has spoken against it
    inner: InnerScores  # for calibration: the rehearsal's scores, or the system's own
    record: dict[str, Any]  # for a manifest


@dataclass(frozen=True)
class AdaptedClassifier(Classifier):
    """The sum of a system's scores and its adapter's."""

    system: Classifier
    adapter: Classifier

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        """`description` is all of a model's details."""
        system = classifier_class(description["system"]).load(settings, folder, description["classifier"])
        adapter = description["adaptation"]["adapter"]
        return cls(system, TfidfClassifier.load(settings, folder / _ADAPTER_FOLDER, adapter))

    @property
    def kenlm_files(self) -> ModelFiles:
        return self.system.kenlm_files

    @property
    def why_unexplained(self) -> str | None:
        return self.system.why_unexplained

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return self.system.scores(block, kenlm_scores) + self.adapter.scores(block, {})

    def explain(self, question: Question) -> Contributions:
        found = self.system.explain(question)
        [found.in_text["adapted character n-grams"]] = self.adapter.explain(question).in_text.values()
        return found


def adapt_model(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    inner: InnerScores,
    folder: Location,
) -> tuple[dict[str, Any], InnerScores]:
    """Adapt to the texts of `adapt_to`, and write the adapter into the classifier's `folder`.

    Gives the manifest's record, whose `adapter` is None if there is none, and the scores to calibrate on.
    """
    # They are read as a test corpus is, but whole: `--where` chooses training essays.
    essays = settings_for_test(settings.essays, str(settings.adapt_to)).model_copy(update={"where": ()})
    reading = settings.model_copy(update={"essays": essays})
    texts = load_unlabelled(reading, cache, runner, corpus.annotator.tokenizer)
    if texts.essays.empty:
        raise InputError(f"--adapt-to {settings.adapt_to} has no text with words in it.")
    adaptation = adapt(runner, corpus, np.arange(len(corpus.essays)), inner, texts, settings.seed)
    adapter = save_tfidf([adaptation.adapter], folder / _ADAPTER_FOLDER) if adaptation.adapter else None
    return {**adaptation.record, "adapter": adapter}, adaptation.inner


def adapted(settings: Settings, runner: Runner, corpus: Corpus, split: Split, held_out: HeldOut) -> HeldOut:
    """A split's result after adapting to its test essays. It is `held_out` itself where that was declined."""
    assert held_out.inner
    texts = corpus.subset(split.test).without_labels()
    adaptation = adapt(runner, corpus, split.train, held_out.inner, texts, settings.seed)
    if not (adapter := adaptation.adapter):
        return held_out
    added = texts.map_essays(runner, lambda block: adapter.scores(block, {}))
    return HeldOut(held_out.scores + added, adaptation.inner)


def adapt(
    runner: Runner, corpus: Corpus, train: Rows, inner: InnerScores, texts: Corpus, seed: int
) -> Adaptation:
    """`inner` has the system's held-out scores for some of the `train` rows. No label of `texts` is read."""
    labels = len(corpus.labels)
    rehearsed = grouped_splits(train, corpus.targets, corpus.groups, _REHEARSAL_FOLDS, seed)[0].test
    scored = np.isin(inner.rows, _sample(corpus, rehearsed, seed))
    held, own_scores = inner.rows[scored], inner.scores[scored]
    others = _sample(corpus, np.setdiff1d(train, rehearsed), seed)
    record: dict[str, Any] = {"texts": len(texts.essays), "rehearsal": None}
    if not (len(held) and len(others)):
        return Adaptation(None, inner, record)

    with progress("Adapting"):
        labelled = corpus.subset(np.concatenate([others, held]))
        counts = count_essays(runner, labelled, CHARACTERS)
        learned, tried = map(counts.take, np.split(np.arange(len(labelled.targets)), [len(others)]))
        added = _self_trained(learned, corpus.targets[others], tried, counts.keys, labels).of_counts(tried)
        weight = _ADAPTER_WEIGHT * _spread(own_scores) / _spread(added)
        before = own_scores.argmax(axis=1) == corpus.targets[held]
        after = (own_scores + weight * added).argmax(axis=1) == corpus.targets[held]
        record["rehearsal"] = {"essays": len(held), "unadapted": before.mean(), "adapted": after.mean()}
        # Twice the standard error of a paired difference, so that a small rehearsal does not pass by luck.
        doubt = 2 * np.sqrt((before != after).sum() + 1) / len(held)
        if after.mean() - doubt < before.mean() - _TOLERATED_LOSS:
            log.info(
                "Not adapting: on held-out training essays it gives an accuracy of %.1f%%, against %.1f%%.",
                100 * after.mean(),
                100 * before.mean(),
            )
            return Adaptation(None, inner, record)

        sample = texts.subset(_sample(texts, np.arange(len(texts.essays)), seed))
        new = count_essays(runner, sample, CHARACTERS)
        shared = counts.keys[counts.users(labelled.groups) >= MIN_WRITERS]
        keys = np.union1d(shared, new.keys[new.users(sample.groups) >= MIN_WRITERS])
        adapter = _self_trained(counts, labelled.targets, new, keys, labels, weight)
    return Adaptation(adapter, InnerScores(held, own_scores + weight * added), record)


def _self_trained(
    labelled: NgramCounts, targets: Rows, new: NgramCounts, keys: Keys, labels: int, weight: float = 1.0
) -> Member:
    """Naive Bayes on which of the n-grams `keys` a text has, its log-likelihoods multiplied by `weight`."""
    presence = Tfidf(keys, np.ones(len(keys), np.float32), damping="presence")
    features = presence.transform(new)
    has_ngram = features.sign()
    given = _label_counts(presence.transform(labelled).sign(), targets, labels)
    counts, guesses = given, np.full(features.shape[0], -1)
    for taken in np.linspace(0, 1, _ROUNDS + 1)[1:]:
        scores = features @ _log_likelihoods(counts, counts)
        # A text that is in the counts must not vouch for its own label.
        counted = np.flatnonzero(guesses >= 0)
        without_own = features @ _log_likelihoods(np.maximum(counts - 1, 0), counts)
        scores[counted, guesses[counted]] = without_own[counted, guesses[counted]]
        guesses = _surest(scores, taken)
        counts = given + _label_counts(has_ngram, guesses, labels)
    weights = _log_likelihoods(counts, counts)
    weights = weight * (weights - weights.mean(axis=1, keepdims=True))
    return Member(CHARACTERS, presence, LinearModel(weights.astype(np.float32), np.zeros(labels)))


def _surest(scores: Scores, share: float) -> Rows:
    """The best label for this share of each label's texts, by their lead over the next label, and else -1.

    If the surest were taken from all the texts, one label would be first to learn the new source's common
    words, and would then draw every text.
    """
    guesses = scores.argmax(axis=1)
    second, best = np.sort(scores, axis=1)[:, -2:].T
    leads = best - second
    for label in np.unique(guesses):
        own = np.flatnonzero(guesses == label)
        guesses[own[leads[own] < np.quantile(leads[own], 1 - share)]] = -1
    return guesses


def _label_counts(has_ngram: sparse.csr_matrix, targets: Rows, labels: int) -> Scores:
    """N-grams x labels: how many texts have each. A text whose target is -1 counts for no label."""
    return has_ngram.T @ (targets[:, None] == np.arange(labels)).astype(np.float32)


def _log_likelihoods(counts: Scores, of_all: Scores) -> Scores:
    """log((count + a) / (total + a * n-grams)), with a label's total from `of_all`.

    `a` grows with the total, or an unseen n-gram would speak for the smallest label.
    """
    totals = of_all.sum(axis=0) + 1
    added = _SMOOTHING * totals / totals.mean()
    return np.log(counts + added) - np.log(totals + added * len(counts))


def _spread(scores: Scores) -> float:
    known = scores[:, np.isfinite(scores).all(axis=0)]
    return float(np.std(known - known.mean(axis=1, keepdims=True))) or 1.0


def _sample(corpus: Corpus, rows: Rows, seed: int) -> Rows:
    shuffled = np.random.default_rng(seed).permutation(rows)
    return np.sort(shuffled[np.cumsum(corpus.essays["words"].to_numpy()[shuffled]) <= _MOST_WORDS])
