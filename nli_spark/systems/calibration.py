"""Scores to probabilities, by one temperature. It never changes which L1 wins."""

import numpy as np

from nli_spark.systems.interface import Rows, Scores

_LOG_TEMPERATURE_RANGE = 9.0


def probabilities(scores: Scores, temperature: float) -> Scores:
    weights = np.exp((scores - scores.max(axis=1, keepdims=True)) / temperature)
    return weights / weights.sum(axis=1, keepdims=True)


def fit_temperature(scores: Scores, targets: Rows) -> float:
    """The temperature that gives out-of-fold scores their highest likelihood."""
    from scipy.optimize import minimize_scalar  # Workers import this module, and only apply a temperature.

    usable = np.isfinite(scores[np.arange(len(targets)), targets])
    scores, targets = scores[usable], targets[usable]
    possible = np.isfinite(scores)
    gaps = np.where(possible, scores - scores.max(axis=1, keepdims=True), 0.0)
    if not gaps.any():
        return 1.0
    # Platt's softened targets: a few essays that were all right do not justify certainty.
    doubt = 2 / (len(targets) + 2)
    wanted = doubt * possible / possible.sum(axis=1, keepdims=True)
    wanted[np.arange(len(targets)), targets] += 1 - doubt

    def loss(log_temperature: float) -> float:
        scaled = gaps / np.exp(log_temperature)
        return float(np.log((possible * np.exp(scaled)).sum(axis=1)).sum() - (wanted * scaled).sum())

    centre = np.log(np.abs(gaps).mean())
    bounds = (centre - _LOG_TEMPERATURE_RANGE, centre + _LOG_TEMPERATURE_RANGE)
    return float(np.exp(minimize_scalar(loss, bounds=bounds, method="bounded").x))
