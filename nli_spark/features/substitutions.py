"""Pairs of an expected and a written word, as where "at" is usual and a learner has written "in"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nli_spark.features.sparse.counts import (
    NO_KEY,
    Keys,
    NgramCounts,
    Positions,
    Values,
    columns_of,
    pair_keys,
)
from nli_spark.features.sparse.text import Occurrences, TextNgrams
from nli_spark.features.sparse.weighting import MIN_WRITERS

_LIKELIEST = 4  # words that are expected in one context
_EDGE_OF_TEXT = np.uint64(1)


@dataclass(frozen=True)
class Substitutions:
    """A word has two contexts: the word before it, and the word after it.

    Each word that is expected in one of them, and was not written, adds its probability to a feature for the
    pair (expected, written).
    """

    words: TextNgrams
    contexts: Keys  # ascending
    expected: Keys  # [contexts, _LIKELIEST], filled up with NO_KEY
    probabilities: Values  # of that shape

    name = "words where others are expected"

    @classmethod
    def fit(cls, words: TextNgrams, texts: Sequence[str], writers: Positions) -> Self:
        """A word is expected only where MIN_WRITERS have put it."""
        import pandas as pd  # Not at the top, where `identify` would wait for it.

        written, offsets = words.symbols_by_text(texts)
        uses = pd.DataFrame(
            {
                "context": _contexts(written, offsets).ravel(),
                "word": written.repeat(2),
                "writer": writers.repeat(2 * np.diff(offsets)),
            }
        )
        pairs = uses.groupby(["context", "word"])["writer"].agg(["size", "nunique"]).reset_index()
        pairs["probability"] = pairs["size"] / pairs.groupby("context")["size"].transform("sum")
        pairs = pairs[pairs["nunique"] >= MIN_WRITERS].sort_values("size", ascending=False, kind="stable")
        pairs = pairs.assign(rank=pairs.groupby("context").cumcount())
        pairs = pairs[pairs["rank"] < _LIKELIEST]

        contexts, rows = np.unique(pairs["context"], return_inverse=True)
        expected = np.full((len(contexts), _LIKELIEST), NO_KEY)
        probabilities = np.zeros(expected.shape, dtype=np.float32)
        expected[rows, pairs["rank"]] = pairs["word"]
        probabilities[rows, pairs["rank"]] = pairs["probability"]
        return cls(words, contexts, expected, probabilities)

    def count(self, texts: Sequence[str]) -> NgramCounts:
        written, offsets = self.words.symbols_by_text(texts)
        places, keys, amounts = self._pairs(written, offsets)
        return NgramCounts.of(keys[:, None], np.searchsorted(places, offsets), amounts)

    def occurrences(self, text: str) -> Occurrences:
        """A pair occurs where its written word stands."""
        written, starts, ends = self.words.symbols([text])
        places, keys, _ = self._pairs(written, np.array([0, len(written)]))
        return Occurrences(keys, starts[places], ends[places])

    def _pairs(self, written: Keys, offsets: Positions) -> tuple[Positions, Keys, Values]:
        """For each pair: the written word's place, ascending, the pair's key, and the probability."""
        rows = columns_of(_contexts(written, offsets).ravel(), self.contexts)
        places, rows = np.flatnonzero(rows >= 0) // 2, rows[rows >= 0]
        expected = self.expected[rows]
        differs = (expected != NO_KEY) & (expected != written[places, None])
        places = places.repeat(differs.sum(axis=1))
        return places, pair_keys(expected[differs], written[places]), self.probabilities[rows][differs]


def _contexts(written: Keys, offsets: Positions) -> Keys:
    """[words, 2]: the key of the word before, and that of the word after with its bits flipped."""
    before, after = np.roll(written, 1), np.roll(written, -1)
    before[offsets[offsets < len(written)]] = _EDGE_OF_TEXT
    after[offsets[offsets > 0] - 1] = _EDGE_OF_TEXT
    return np.column_stack([before, ~after])
