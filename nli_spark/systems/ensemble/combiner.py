"""The linear map from the members' scores to the ensemble's, fitted on scores of left-out texts.

With s[m] for member m's scores of a text, one for each L1, scaled to unit variance:

    scores = sum over m of (weights[m] * s[m] + s[m] @ corrections[m]) + intercepts

`weights[m]` is one number, never negative, for how far member m is trusted.
`corrections[m]` is a matrix that moves evidence between L1s which the member confuses.
The `intercepts` say how readily each L1 is answered.

The weights and corrections are those of a multinomial logistic regression in which every L1 counts the same.
The intercepts are then chosen for macro-F1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nli_spark.features.terms import Floats
from nli_spark.systems.interface import Rows, Scores, grouped_splits

# Squared distances from the priors are added to the regression's loss with these factors. The loss is a sum
# over texts, so the priors matter less in a larger corpus.
_WEIGHT_PENALTY = 20.0
_CORRECTION_PENALTY = 100.0
_BIAS_PENALTY = 1.0
# What an intercept must gain in F1. It does not fade, as no corpus shows what texts from elsewhere are like.
_INTERCEPT_PENALTY = 0.01
# Left-out short texts mostly share their source with training texts, and so show little of other sources.
_SHORT_INTERCEPT_PENALTY = 0.1
_LEAST_SPREAD = 0.01  # or the rounding errors of a member with nothing to say would be scaled up
_SHARPNESS = 8.0  # of the softmax that stands in for "the highest score wins", on scores of unit variance
_FOLDS = 3


@dataclass(frozen=True)
class Combiner:
    weights: Floats  # [members]
    corrections: Floats | None  # [members, L1s, L1s]
    intercepts: Floats  # [L1s]
    spreads: Floats  # [members]: the standard deviation of each one's scores

    def scores(self, by_member: Floats) -> Scores:
        """[texts, L1s] from [members, texts, L1s]."""
        return sum((self.share(place, own) for place, own in enumerate(by_member)), self.intercepts)

    def share(self, place: int, scores: NDArray[Any]) -> NDArray[Any]:
        """One member's term of the sum, from its scores, or equally from the weights that give them."""
        share = float(self.weights[place]) * scores
        if self.corrections is not None:
            share += scores @ self.corrections[place].astype(scores.dtype)
        return share / float(self.spreads[place])


def fit_combiner(
    left_out: Floats,
    targets: Rows,
    groups: Rows,
    priors: Sequence[float],
    seed: int,
    text_weights: Floats,
    corrects: bool = True,
    is_short: bool = False,
) -> tuple[Combiner, Scores]:
    """The combiner, and each text's scores from one that did not see its group either.

    `left_out` is [members, texts, L1s]: each text's scores from members that did not see its group. A sample
    will do, if the L1s have their true shares in it. `priors` are the members' weights before any text is
    seen. `text_weights` say how many examples each counts as. Corrections need a text for each pair of L1s.
    """
    members, texts, labels = left_out.shape
    penalty = _SHORT_INTERCEPT_PENALTY if is_short else _INTERCEPT_PENALTY
    corrects = corrects and texts >= labels**2

    def fitted(rows: Rows) -> Combiner:
        if not len(rows):
            return Combiner(np.array(priors), None, np.zeros(labels), np.ones(members))
        own, sizes = left_out[:, rows], np.bincount(targets[rows], minlength=labels)
        balanced = text_weights[rows] / sizes[targets[rows]]
        balanced /= balanced.sum()
        variances = balanced @ (own - (balanced @ own)[:, None]) ** 2
        spreads = np.sqrt(variances.mean(axis=1) + _LEAST_SPREAD**2)
        member_weights, corrections, biases = _regress(
            own / spreads[:, None, None], targets[rows], text_weights[rows].sum() * balanced, priors, corrects
        )
        combiner = Combiner(member_weights, corrections, np.zeros(labels), spreads)
        scores = combiner.scores(own)
        probabilities = softmax(scores + biases + np.log(sizes.clip(min=1)), axis=1)
        return replace(combiner, intercepts=_macro_f1_intercepts(scores, probabilities, biases, penalty))

    rows, inner = np.arange(texts), np.empty((texts, labels))
    for split in grouped_splits(rows, targets, groups, _FOLDS, seed) if texts else []:
        inner[split.test] = fitted(split.train).scores(left_out[:, split.test])
    return fitted(rows), inner


def _regress(
    scaled: Floats, targets: Rows, importance: Floats, priors: Sequence[float], corrects: bool
) -> tuple[Floats, Floats | None, Floats]:
    """The weights, corrections and biases that minimise the penalised cross-entropy."""
    members, texts, labels = scaled.shape
    sizes = [members, members * labels**2 if corrects else 0, labels]
    prior = np.concatenate([priors, np.zeros(sum(sizes[1:]))])
    penalties = np.repeat([_WEIGHT_PENALTY, _CORRECTION_PENALTY, _BIAS_PENALTY], sizes)
    truth = np.arange(texts), targets

    def unpacked(parameters: Floats) -> tuple[Floats, Floats | None, Floats]:
        weights, corrections, biases = np.split(parameters, np.cumsum(sizes[:-1]))
        return weights, corrections.reshape(members, labels, labels) if corrects else None, biases

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        weights, corrections, biases = unpacked(parameters)
        logits = np.tensordot(weights, scaled, 1) + biases
        if corrections is not None:
            logits += (scaled @ corrections).sum(axis=0)
        log_probabilities = log_softmax(logits, axis=1)
        errors = np.exp(log_probabilities)
        errors[truth] -= 1
        errors *= importance[:, None]
        of_corrections = (scaled.mT @ errors).ravel() if corrects else []
        gradient = np.concatenate([np.tensordot(scaled, errors, 2), of_corrections, errors.sum(axis=0)])
        pull = penalties * (parameters - prior)
        return pull @ (parameters - prior) / 2 - importance @ log_probabilities[truth], pull + gradient

    bounds = [(0, None)] * members + [(None, None)] * sum(sizes[1:])
    return unpacked(minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x)


def _macro_f1_intercepts(scores: Scores, probabilities: Scores, start: Floats, penalty: float) -> Floats:
    """What to add to each L1's score for the best sum of expected F1, less penalty * |intercepts|^2 / 2.

    With p the texts' probabilities of an L1, and c how far each is given that L1, its expected F1 is
    2 sum(c p) / (sum(c) + sum(p)). Using p in place of the true labels leaves little noise to fit.
    """
    sharpness = _SHARPNESS / max(float(np.std(scores - scores.mean(axis=1, keepdims=True))), _LEAST_SPREAD)

    def loss_and_gradient(intercepts: Floats) -> tuple[float, Floats]:
        chosen = softmax(sharpness * (scores + intercepts), axis=1)
        totals = chosen.sum(axis=0) + probabilities.sum(axis=0)
        f1 = 2 * (chosen * probabilities).sum(axis=0) / totals
        gains = (2 * probabilities - f1) / totals
        slopes = sharpness * (chosen * (gains - (gains * chosen).sum(axis=1, keepdims=True))).sum(axis=0)
        pull = penalty * intercepts
        return pull @ intercepts / 2 - f1.sum(), pull - slopes

    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
