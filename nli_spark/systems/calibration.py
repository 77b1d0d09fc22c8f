"""Scores to probabilities, for a text and for a writer. The order of a text's L1s never changes.

For a text of n words with scores s, whose best L1 is w:

    p = softmax(s * exp(sharpness[w]) * n ** length_exponent + bonus[w] * onehot(w))

Longer texts say more. The terms for w are there because systems aim at macro-F1, and so answer a rare L1 on
weaker evidence than a common one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nli_spark.systems.interface import InnerScores, Rows, Scores

if TYPE_CHECKING:
    from nli_spark.annotate.corpus import Corpus

Floats = NDArray[np.float64]

# Training essays of much the same length say little about other lengths, so the exponent is drawn to this.
_USUAL_LENGTH_EXPONENT = 0.2
_LENGTH_PENALTY = 30.0
_PENALTY = 10.0  # on each L1's own terms, and on the exponent for writers
_SHARPNESS_RANGE = 9.0
_MOST_TEXTS_FITTED = 20_000
# Between two texts of one writer: n texts count as n / (1 + (n - 1) * this), as in Kish's design effect.
_WRITER_CORRELATION = 0.6


@dataclass(frozen=True)
class Calibration:
    """Its fields are JSON. One that has a value for each L1 may also be one value for all."""

    sharpness: list[float] | float = 0.0
    bonus: list[float] | float = 0.0  # never negative
    length_exponent: float = 0.0
    neutral_scores: list[float] | float = 0.0  # of a text that is evidence for no L1
    texts_exponent: float = 0.0  # a writer's scores are multiplied by their number of texts to this power

    def probabilities(self, scores: Scores, words: NDArray[np.number]) -> Scores:
        """Texts x L1s, from scores of that shape and each text's number of words."""
        best, labels = scores.argmax(axis=1), scores.shape[1]
        sharpness = np.exp(np.broadcast_to(self.sharpness, labels)[best])
        factors = sharpness * np.maximum(words, 1) ** self.length_exponent
        logits = (scores - scores.max(axis=1, keepdims=True)) * factors[:, None]
        logits[np.arange(len(best)), best] += np.broadcast_to(self.bonus, labels)[best]
        weights = np.exp(logits)
        return weights / weights.sum(axis=1, keepdims=True)

    def of_writers(self, scores: Scores, words: NDArray[np.number], writers: Rows) -> Scores:
        """Probabilities with a row for each of `np.unique(writers)`. A lone text keeps its own."""
        _, writer, texts = np.unique(writers, return_inverse=True, return_counts=True)
        weights = np.sqrt(np.maximum(words, 1))
        totals = np.zeros((len(texts), scores.shape[1]))
        np.add.at(totals, writer, scores * weights[:, None])
        evidence = totals / np.bincount(writer, weights)[:, None] - self.neutral_scores
        independent_texts = texts / (1 + (texts - 1) * _WRITER_CORRELATION)
        pooled = evidence * independent_texts[:, None] + self.neutral_scores
        mean_words = np.bincount(writer, words) / texts
        return self.probabilities(pooled * texts[:, None] ** self.texts_exponent, mean_words)


def fit_calibration(corpus: Corpus, inner: InnerScores) -> Calibration:
    """The calibration under which the best L1's probability best foretells whether it is right."""
    from scipy.optimize import minimize_scalar  # Not at the top, where `identify` would wait for it.

    # An essay whose L1 its fit did not know, or that had no rival, says nothing of the scores' worth.
    possible = np.isfinite(inner.scores)
    usable = possible[np.arange(len(inner.rows)), corpus.targets[inner.rows]] & (possible.sum(axis=1) > 1)
    scores, rows = inner.scores[usable], inner.rows[usable]
    if not len(rows):
        return Calibration()
    targets, writers = corpus.targets[rows], corpus.groups[rows]
    words = corpus.essays["words"].to_numpy()[rows]
    step = 1 + len(rows) // _MOST_TEXTS_FITTED
    of_texts = _fit_to_texts(scores[::step], targets[::step], words[::step])
    balancing = 1 / np.bincount(targets)[targets]
    neutral = np.average(np.where(np.isfinite(scores), scores, 0), axis=0, weights=balancing)
    calibration = replace(of_texts, neutral_scores=neutral.tolist())
    writers_l1 = targets[np.unique(writers, return_index=True)[1]]

    def loss(exponent: float) -> float:
        chances = replace(calibration, texts_exponent=exponent).of_writers(scores, words, writers)
        right, confidence = chances.argmax(axis=1) == writers_l1, chances.max(axis=1)
        likelihoods = np.where(right, confidence, 1 - confidence).clip(1e-9)
        return float(_PENALTY * exponent**2 - np.log(likelihoods).sum())

    found = minimize_scalar(loss, bounds=(-1, 1), method="bounded", options={"xatol": 0.01})
    return replace(calibration, texts_exponent=float(found.x))


def _fit_to_texts(scores: Scores, targets: Rows, words: NDArray[np.number]) -> Calibration:
    """A logistic loss on whether the best L1 is right. The parameters are a common sharpness, the length's
    exponent, each L1's departure from that sharpness, and each L1's bonus."""
    from scipy.optimize import minimize
    from scipy.special import expit, logsumexp

    best, labels = scores.argmax(axis=1), scores.shape[1]
    rivals = np.isfinite(scores) & (np.arange(labels) != best[:, None])
    gaps = np.where(rivals, scores - scores.max(axis=1, keepdims=True), 0.0)
    mean_log_words = np.log(words).mean()
    lengths = np.log(words) - mean_log_words
    # Platt's softened targets: a few essays that were all right do not justify certainty.
    wanted = (len(best) * (best == targets) + 1) / (len(best) + 2)
    start = -np.log(np.abs(gaps).mean() or 1.0)
    prior = np.r_[start, _USUAL_LENGTH_EXPONENT, np.zeros(2 * labels)]
    penalties = np.r_[0, _LENGTH_PENALTY, np.full(2 * labels, _PENALTY)]

    def loss(parameters: Floats) -> tuple[float, Floats]:
        (common, exponent), own, bonus = np.split(parameters, [2, 2 + labels])
        scaled = gaps * np.exp(common + exponent * lengths + own[best])[:, None]
        of_rivals = np.where(rivals, scaled, -np.inf)
        against = logsumexp(of_rivals, axis=1)
        log_odds = bonus[best] - against
        errors = expit(log_odds) - wanted
        slopes = -errors * (np.exp(of_rivals - against[:, None]) * scaled).sum(axis=1)
        by_l1 = np.bincount(best, slopes, labels), np.bincount(best, errors, labels)
        pull = penalties * (parameters - prior)
        value = (np.logaddexp(0, log_odds) - wanted * log_odds).sum() + pull @ (parameters - prior)
        return value, np.r_[slopes.sum(), slopes @ lengths, *by_l1] + 2 * pull

    bounds = [(start - _SHARPNESS_RANGE, start + _SHARPNESS_RANGE), (0, 1)]
    bounds += [(-_SHARPNESS_RANGE, _SHARPNESS_RANGE)] * labels + [(0, _SHARPNESS_RANGE)] * labels
    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    (common, exponent), own, bonus = np.split(fitted, [2, 2 + labels])
    return Calibration((common + own - exponent * mean_log_words).tolist(), bonus.tolist(), float(exponent))
