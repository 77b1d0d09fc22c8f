"""What a background's token model says of general text: its words, and how often its trigrams occur."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.compression import open_bytes
from nli_spark.features.tokens import EDGE, Ints
from nli_spark.lm.symbols import END, START, UNKNOWN, unescape
from nli_spark.storage.location import Location

_LONGEST_NGRAM = 3
# An ARPA file lists the shorter n-grams first, so a larger one loses only some of its trigrams.
_MOST_BYTES_READ = 1 << 28


@dataclass(frozen=True)
class GeneralText:
    words: list[str]  # in lower case; a model with capitals may have one twice
    shares: NDArray[np.float64]  # of each word among the tokens
    trigrams: Ints  # three rows of places in `words`, or EDGE
    trigram_shares: NDArray[np.float64]

    @classmethod
    def read(cls, arpa: Location) -> Self | None:
        """None for a model in KenLM's binary format, which lists no n-grams."""
        with arpa.reading() as path, open_bytes(path) as file:
            content = file.read(_MOST_BYTES_READ)
        if b"\\1-grams:" not in content[:100_000]:
            return None
        whole_lines = content[: content.rfind(b"\n")].replace(b"\r", b"").decode(errors="replace")
        lines = pc.split_pattern(pa.array([whole_lines], pa.large_string()), "\n").flatten()
        fields = pc.split_pattern(lines.filter(pc.match_substring(lines, "\t")), "\t")
        ngrams = pc.split_pattern(pc.list_element(fields, 1), " ")
        encoded, starts = ngrams.flatten().dictionary_encode(), ngrams.offsets.to_numpy()
        symbols, numbers = encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)
        chances = 10 ** pc.list_element(fields, 0).cast(pa.float64()).to_numpy()
        unigrams, bigrams, trigrams = (
            np.flatnonzero(np.diff(starts) == n) for n in range(1, _LONGEST_NGRAM + 1)
        )

        # An n-gram's share is its context's share times its last word's probability.
        shares = np.zeros(len(symbols))
        shares[numbers[starts[unigrams]]] = chances[unigrams]
        shares[symbols.index(START)] = shares[symbols.index(END)]
        pairs = numbers[starts[:-1]] * len(symbols) + numbers.take(starts[:-1] + 1, mode="clip")
        contexts = pc.index_in(pairs[trigrams], pa.array(pairs[bigrams])).fill_null(0).to_numpy()
        bigram_shares = shares[numbers[starts[bigrams]]] * chances[bigrams]

        is_edge = np.array([symbol in (START, END, UNKNOWN) for symbol in symbols])
        windows = numbers[starts[trigrams] + np.arange(_LONGEST_NGRAM)[:, None]]
        return cls(
            words=[unescape(symbol).lower() for symbol in symbols],
            shares=np.where(is_edge, 0, shares),
            trigrams=np.where(is_edge[windows], EDGE, windows).astype(np.int32),
            trigram_shares=bigram_shares[contexts] * chances[trigrams],
        )
