"""Macro-F1 on the same held-out essays, as the training essays grow."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.trainable import MIN_WRITERS_OF_AN_L1
from nli_spark.evaluation import metrics
from nli_spark.evaluation.cross_validation import cross_validate, cross_validate_baseline
from nli_spark.evaluation.predictions import Predictions, Rows
from nli_spark.evaluation.splits import Protocol
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache

SHARES = (0.1, 0.25, 0.5, 0.75)


def learning_curve(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    protocol: Protocol,
    system: Predictions,
    baseline: Predictions | None,
) -> list[dict[str, Any]]:
    """A point for each share of the training writers. The last is the evaluation's own."""
    points = []
    for share in SHARES:
        smaller = with_fewer_writers(corpus, protocol, share, settings.seed)
        ours = cross_validate(settings, cache, runner, corpus, smaller, calibrated=False)
        theirs = None
        if baseline:
            theirs = cross_validate_baseline(settings, cache, runner, corpus, smaller)
        points.append(_point(share, smaller, ours, theirs, len(corpus.labels)))
    return [*points, _point(1.0, protocol, system, baseline, len(corpus.labels))]


def with_fewer_writers(corpus: Corpus, protocol: Protocol, share: float, seed: int) -> Protocol:
    """Train on a share of each L1's writers, and at least three. A larger share holds a smaller one's."""
    turn_of_group = np.random.default_rng(seed).permutation(corpus.groups.max() + 1)

    def kept(rows: Rows) -> Rows:
        turns = pd.Series(turn_of_group[corpus.groups[rows]]).groupby(corpus.targets[rows])
        allowed = np.maximum(np.ceil(share * turns.transform("nunique")), MIN_WRITERS_OF_AN_L1)
        return rows[(turns.rank(method="dense") <= allowed).to_numpy()]

    return replace(protocol, splits=[replace(split, train=kept(split.train)) for split in protocol.splits])


def _point(
    share: float, protocol: Protocol, system: Predictions, baseline: Predictions | None, label_count: int
) -> dict[str, Any]:
    point = {
        "share": share,
        "training_essays": round(np.mean([len(split.train) for split in protocol.splits])),
        **metrics.with_interval("macro_f1", metrics.figures(system, label_count).macro_f1),
    }
    if baseline:
        point |= metrics.with_interval("baseline_macro_f1", metrics.figures(baseline, label_count).macro_f1)
    return point
