"""Estimation in one process, for models that fit in memory. It needs no Spark, so a worker can call it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.lm.arpa import Lines, arpa_text
from nli_spark.lm.counts import Tally
from nli_spark.lm.parts import as_stored, write_model
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.trunk import Trunk, estimate_trunk
from nli_spark.lm.vocabulary import Frequencies, Sentences, Vocabulary, windows_at
from nli_spark.storage.location import Location


def estimate_arpa(sentences: pa.Array, spec: ModelSpec) -> bytes:
    """The ARPA file of a list<string> array of escaped symbols."""
    _, lines = _estimate([Sentences.encode(sentences)], spec)
    return arpa_text(list(lines), spec.order)


def estimate_file(name: str, parts: Sequence[Sentences], spec: ModelSpec, target: Location) -> list[int]:
    """Write the model of some sentences, and return its number of n-grams of each order."""
    trunk, lines = _estimate(parts, spec)
    trunk.report_fallback(name)
    counts = trunk.extent[:, 0].tolist()
    write_model(counts, ((block.order, as_stored(block.text, target)) for block in lines), target)
    return counts


def _estimate(parts: Sequence[Sentences], spec: ModelSpec) -> tuple[Trunk, Iterator[Lines]]:
    if not any(part.positions for part in parts):
        raise InputError(
            "A language model needs at least one sentence, and there is none. Give it more text."
        )
    vocabulary = Vocabulary.of(Frequencies.merge(part.frequencies() for part in parts), spec.vocabulary)
    padded = (part.padded(vocabulary.ids(part.symbols), spec.order) for part in parts)
    windows = np.concatenate([windows_at(*own, spec.order) for own in padded], axis=1, dtype=np.uint32)
    once = np.ones(windows.shape[1], np.int64)
    return estimate_trunk(Tally(windows, once, once), vocabulary, spec)
