"""Cutting a model down to the n-grams that some texts can reach. It gives them the same scores.

N-grams are compared by 64-bit hashes, as KenLM itself compares them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from nli_spark.lm.arpa import Lines
from nli_spark.lm.routing import Hashes, are_among, extend_hashes
from nli_spark.lm.symbols import END, START, UNKNOWN
from nli_spark.lm.vocabulary import NOTHING_ID, RESERVED, Sentences, Vocabulary


def reachable(texts: pa.Array, order: int) -> Hashes:
    """The sorted hashes of every n-gram in these texts, up to this order."""
    sentences = Sentences.encode(texts.flatten())
    symbols = Vocabulary.listing(sentences.symbols).symbols
    # A gap of at least one slot before each <s> ends the n-grams there.
    text, _ = sentences.padded(np.arange(len(RESERVED), len(symbols)), order=3)
    words = _hashes(symbols)[text]
    found = [_hashes(pa.array([START, END]))]
    ends = np.flatnonzero(text != NOTHING_ID)
    hashes = np.zeros(len(ends), np.uint64)
    for back in range(order):
        goes_on = text[ends - back] != NOTHING_ID
        ends = ends[goes_on]
        hashes = extend_hashes(hashes[goes_on], words[ends - back])
        found.append(hashes)
    return merge_hashes([extend_hashes(np.zeros(2, np.uint64), found[0]), *found[1:]])


def merge_hashes(parts: Sequence[Hashes]) -> Hashes:
    hashes = np.sort(np.concatenate(parts))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]


def cut(lines: pa.Array, reach: Hashes) -> list[Lines]:
    """Those of an ARPA file's lines that hold a reachable n-gram, by order.

    A model with a capped vocabulary has n-grams with <unk>, which may stand for any word of the texts.
    Such an n-gram is kept if the stretches between its <unk>s are reachable.
    """
    lines = lines.filter(pc.match_substring(lines, "\t"))
    fields = pc.split_pattern(lines, "\t", max_splits=2)
    ngrams = Sentences.encode(pc.split_pattern(pc.list_element(fields, 1), " "))
    words = _hashes(ngrams.symbols)
    is_unknown = pc.equal(ngrams.symbols, UNKNOWN).to_numpy(zero_copy_only=False)
    ends = np.cumsum(ngrams.lengths)
    blocks = []
    for order in np.flatnonzero(np.bincount(ngrams.lengths)).tolist():
        chosen = np.flatnonzero(ngrams.lengths == order)
        hashes, kept = np.zeros(len(chosen), np.uint64), np.ones(len(chosen), bool)
        for back in range(1, order + 1):
            symbols = ngrams.indices[ends[chosen] - back]
            gaps = np.flatnonzero(is_unknown[symbols])
            kept[gaps] &= _is_reached(hashes[gaps], reach)
            hashes = extend_hashes(hashes, words[symbols])
            hashes[gaps] = 0
        if own := lines.take(chosen[kept & _is_reached(hashes, reach)]).to_pylist():
            blocks.append(Lines(order, len(own), "\n".join([*own, ""]).encode()))
    return blocks


def _is_reached(hashes: Hashes, reach: Hashes) -> np.ndarray:
    # Searching in sorted order keeps a large `reach` in the cache.
    order, found = np.argsort(hashes), np.empty(len(hashes), bool)
    found[order] = are_among(hashes[order], reach)
    return found | (hashes == 0)


def _hashes(symbols: pa.Array) -> Hashes:
    return hash_array(symbols.to_numpy(zero_copy_only=False), categorize=False)
