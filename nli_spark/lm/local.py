"""Estimation in one process, for models that fit in memory. It needs no Spark, so a worker can call it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from nli_spark.lm.arpa import Lines, arpa_text
from nli_spark.lm.counts import Tally
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.trunk import Trunk, estimate_trunk
from nli_spark.lm.vocabulary import Frequencies, Sentences, Vocabulary
from nli_spark.runtime.errors import InputError


def estimate_arpa(sentences: pa.Array, spec: ModelSpec) -> bytes:
    """The ARPA file of a list<string> array of escaped symbols."""
    if len(sentences) == 0:
        raise InputError(
            "A language model needs at least one sentence, and there is none. Give it more text."
        )
    _, lines = estimate_in_process([Sentences.encode(sentences)], spec)
    return arpa_text(list(lines), spec.order)


def estimate_in_process(parts: Sequence[Sentences], spec: ModelSpec) -> tuple[Trunk, Iterator[Lines]]:
    vocabulary = Vocabulary.of(Frequencies.merge(part.frequencies() for part in parts), spec.vocabulary)
    blocks = [block for part in parts for block in part.windows(vocabulary.ids(part.symbols), spec.order)]
    windows = np.concatenate(blocks, axis=1)
    once = np.ones(windows.shape[1], np.int64)
    return estimate_trunk(Tally(windows, once, once), vocabulary, spec)
