"""The fit of one fold: each member's, and then the combiner's on their left-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.settings import Settings
from nli_spark.systems.ensemble.combiner import Combiner, CombinerTrainer
from nli_spark.systems.ensemble.member import Fold, Member
from nli_spark.systems.interface import InnerScores, Scores


@dataclass(frozen=True)
class Trained:
    """Its columns are the labels that the training essays have."""

    members: list[Member]
    combiner: Combiner
    test_scores: Scores
    inner: InnerScores


def train(members: Sequence[Member], prepared: Sequence[Any], fold: Fold, settings: Settings) -> Trained:
    """`prepared` has what each member's `prepare` gave for this fold."""
    fits = [member.fit(own, fold) for member, own in zip(members, prepared, strict=True)]
    scored = np.arange(len(fold.train)) if fold.sample is None else fold.sample
    # Without an L1's only writer, no member knows that L1, and their scores say nothing of their worth.
    telling = pd.Series(fold.writers).groupby(fold.targets).transform("nunique").to_numpy()[scored] > 1
    scored, columns = scored[telling], np.hstack([fit.left_out[telling] for fit in fits])
    trainer = CombinerTrainer(
        priors=[member.prior for member in members],
        widths=[fit.left_out.shape[1] for fit in fits],
        label_sizes=np.bincount(fold.targets),
        # Which L1s are confused with which changes with the prompt.
        learns_confusions=not settings.new_prompts,
    )
    combiner = trainer.fit(columns, fold.targets[scored])
    inner = trainer.out_of_fold(columns, fold.targets[scored], fold.writers[scored], settings.seed)
    test_scores = combiner.scores(np.hstack([fit.test for fit in fits]))
    return Trained(
        [fit.member for fit in fits], combiner, test_scores, InnerScores(fold.train[scored], inner)
    )
