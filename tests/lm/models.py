"""Reading, comparing and making input for models, for the tests in this folder."""

import gzip
import random
import re
from collections import Counter
from typing import get_args

import numpy as np
import pyarrow as pa
from hypothesis import strategies

from nli_spark.lm.arpa import arpa_text
from nli_spark.lm.counts import PartialCounts, padded_text, windows_at
from nli_spark.lm.shard import Plan, ShardCounts, estimate_shared
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import Sentences, Vocabulary
from nli_spark.settings.systems import Smoothing

METHODS = get_args(Smoothing)
SENTENCES = pa.list_(pa.string())

corpora = strategies.lists(
    strategies.lists(strategies.sampled_from("aaaabbbccdefg"), max_size=12), min_size=1, max_size=25
)


@strategies.composite
def specs(draw, smoothing):
    order = draw(strategies.integers(1, 8))
    prune = draw(strategies.lists(strategies.integers(0, 3), max_size=order))
    words = strategies.sets(strategies.sampled_from("abcdyz"), min_size=1).map(sorted).map(tuple)
    vocabulary = draw(strategies.none() | strategies.integers(1, 5) | words)
    return ModelSpec(order, smoothing, tuple(sorted(prune)), vocabulary)


def zipf_sentences(count, words=300, seed=0):
    generator = random.Random(seed)
    names, weights = [f"w{rank}" for rank in range(words)], [1 / (rank + 1) for rank in range(words)]
    return [generator.choices(names, weights, k=generator.randrange(15)) for _ in range(count)]


def estimate_arpa(sentences, spec):
    """The ARPA file of a list<string> array, with no shards: every n-gram is estimated as a shared one."""
    encoded, words = Sentences.encode(sentences), spec.vocabulary
    if not isinstance(words, tuple):
        frequency = dict(zip(encoded.symbols.to_pylist(), np.bincount(encoded.indices), strict=True))
        words = sorted(frequency, key=lambda word: (-frequency[word], word))[:words]
    vocabulary = Vocabulary(pa.array(words, pa.large_string()))
    windows = windows_at(*padded_text(encoded, vocabulary.ids(encoded.symbols), spec.order), spec.order)
    once = np.ones(encoded.positions, np.int64)
    counts = ShardCounts(PartialCounts(windows, once, once), np.zeros((spec.order, 4), np.int64))
    _, lines = estimate_shared(Plan("model", spec, encoded.positions, vocabulary, router=None), counts)
    return arpa_text(lines, spec.order)


def local_model(sentences, spec):
    return read_arpa(estimate_arpa(pa.array(sentences, SENTENCES), spec))


def read_arpa(content):
    """{n-gram: (log10 probability, log10 back-off weight)}. It checks the layout and the declared counts."""
    text = (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode()
    header, *sections, end = text.split("\n\n")
    assert header.startswith("\\data\\\n") and end == "\\end\\\n"
    model = {}
    for order, section in enumerate(sections, 1):
        title, *lines = section.split("\n")
        assert title == f"\\{order}-grams:"
        for line in lines:
            probability, words, *weight = line.split("\t")
            ngram = tuple(words.split(" "))
            assert len(ngram) == order and ngram not in model
            model[ngram] = (float(probability), float(weight[0]) if weight else 0.0)
    declared = Counter({int(n): int(count) for n, count in re.findall(r"ngram (\d)=(\d+)", header)})
    assert declared == Counter(map(len, model))
    return model


def largest_difference(model, other):
    assert model.keys() == other.keys()
    return max(abs(a - b) for ngram in model for a, b in zip(model[ngram], other[ngram], strict=True))


def log10_probability(model, context, word):
    if (*context, word) in model:
        return model[(*context, word)][0]
    return model.get(context, (0, 0))[1] + log10_probability(model, context[1:], word)
