"""Texts whose n-grams are indexed once, and then serve any number of models."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from nli_spark.lm.leave_one_out.counts import CONTEXT, Counts, change_counts, clear
from nli_spark.lm.leave_one_out.formulas import FORMULAS
from nli_spark.lm.leave_one_out.index import Ints, index_ngrams
from nli_spark.lm.leave_one_out.probabilities import Estimator, Rounds, Rows, score_rounds
from nli_spark.lm.smoothing import is_interpolated, uses_adjusted_counts
from nli_spark.lm.token_scores import TokenScores
from nli_spark.settings.lm import Smoothing


class CountedTexts:
    def __init__(self, texts: pa.Array | pa.ChunkedArray, order: int) -> None:
        """`texts` is a list<list<string>> array of escaped symbols. Rows are positions in it."""
        self._counts = Counts.of(index_ngrams(texts, order), order)

    def score(self, members: Rows, groups: Rows, smoothing: Smoothing, scored: Rows) -> TokenScores:
        """Score each of `scored` under the model of `members`, less the members in its own group.

        `groups` has an entry for every text. The result is that of KenLM on an unpruned model of the
        remaining members. Where none remains, every position is unknown and has the log-probability -99.
        """
        members, scored = np.asarray(members, dtype=np.int64), np.asarray(scored, dtype=np.int64)
        formula, interpolated = FORMULAS[smoothing], is_interpolated(smoothing)
        counts, adjusted = self._counts, uses_adjusted_counts(smoothing)
        clear(counts.ngrams, counts.of_counts)
        change_counts(counts, adjusted, members, np.int32(1))
        back_offs = np.zeros((0 if interpolated else len(counts.ngrams), 3))
        followers = np.zeros((2, 0), dtype=np.int32) if interpolated else self._followers
        estimator = Estimator(formula, adjusted, interpolated, back_offs, *followers)

        offsets = np.concatenate([[0], np.cumsum(np.diff(counts.offsets)[scored])])
        probabilities, unknown = np.empty(offsets[-1]), np.empty(offsets[-1], dtype=np.bool_)
        rounds = _plan_rounds(members, np.asarray(groups), scored, offsets)
        score_rounds(counts, estimator, rounds, probabilities, unknown)
        return TokenScores(np.log10(probabilities, out=probabilities)[None], unknown[None], offsets)

    @cached_property
    def _followers(self) -> tuple[Ints, Ints]:
        context = self._counts.ngrams[:, CONTEXT]
        bounds = np.concatenate([[0], np.cumsum(np.bincount(context, minlength=len(context)))])
        return np.argsort(context, kind="stable").astype(np.int32), bounds.astype(np.int32)


def _plan_rounds(members: Rows, groups: Rows, scored: Rows, offsets: Rows) -> Rounds:
    """A round for each group that is both scored and in the model, and a last one for all other texts."""
    shared = np.intersect1d(groups[members], groups[scored])

    def by_round(rows: Rows) -> tuple[Rows, Rows]:
        turn = np.where(np.isin(groups[rows], shared), np.searchsorted(shared, groups[rows]), len(shared))
        order = np.argsort(turn, kind="stable")
        return order, np.searchsorted(turn[order], np.arange(len(shared) + 2))

    left_out = members[np.isin(groups[members], shared)]
    left_out_order, left_out_bounds = by_round(left_out)
    scored_order, scored_bounds = by_round(scored)
    return Rounds(
        left_out[left_out_order], left_out_bounds, scored[scored_order], scored_bounds, offsets[scored_order]
    )
