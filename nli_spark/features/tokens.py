"""Words in lower case, by number: the tokens of some texts, and the trigrams of general text."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.sparse.counts import Positions, offsets_of
from nli_spark.lm.arpa import read_arpa
from nli_spark.lm.loading import is_binary_file
from nli_spark.lm.symbols import END, START, UNKNOWN, unescape
from nli_spark.storage.location import Location

Ints = NDArray[np.int32]
EDGE = -1  # stands for what lies beyond a sentence
# An ARPA file lists the shorter n-grams first, so a larger one loses only some of its trigrams.
_MOST_NGRAMS_READ = 8_000_000


@dataclass(frozen=True)
class Tokens:
    """The tokens of some texts, end to end."""

    words: list[str]  # distinct
    numbers: Ints  # each token's place in `words`
    sentence_offsets: Positions
    text_offsets: Positions

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray) -> Self:
        """From the `tokens` column of annotated texts."""
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        sentences = texts.flatten()
        encoded = pc.utf8_lower(sentences.flatten()).dictionary_encode()
        sentence_offsets = offsets_of(pc.list_value_length(sentences).to_numpy())
        text_offsets = sentence_offsets[offsets_of(pc.list_value_length(texts).fill_null(0).to_numpy())]
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), sentence_offsets, text_offsets)

    def neighbours(self, values: Ints, distance: int) -> Ints:
        """For each token, the value of the one that stands `distance` after it in its sentence, or EDGE."""
        lengths, places = np.diff(self.sentence_offsets), np.arange(len(values)) + distance
        starts, ends = self.sentence_offsets[:-1].repeat(lengths), self.sentence_offsets[1:].repeat(lengths)
        return np.where((starts <= places) & (places < ends), values.take(places, mode="clip"), EDGE)


@dataclass(frozen=True)
class GeneralText:
    """What a background's token model says of general text."""

    words: list[str]  # a model with capitals may have one twice
    shares: NDArray[np.float64]  # of each word among the tokens
    trigrams: Ints  # [3, trigrams]: places in `words`, or EDGE
    trigram_shares: NDArray[np.float64]

    @classmethod
    def read(cls, arpa: Location) -> Self | None:
        """None for a model in KenLM's binary format, which lists no n-grams."""
        with arpa.reading() as path:
            if is_binary_file(path):
                return None
            model = read_arpa(path, str(arpa), longest=3, most=_MOST_NGRAMS_READ)
        symbols, (unigrams, *longer) = model.symbols, model.sections
        shares = np.zeros(len(symbols))
        shares[unigrams.ids[:, 0]] = 10.0**unigrams.log10
        shares[symbols.index(START)] = shares[symbols.index(END)]
        ids, trigram_shares = np.empty((0, 3), np.int32), np.empty(0)
        if len(longer) == 2:
            # An n-gram's share is its context's share times its last word's probability.
            bigrams, trigrams = longer
            bigram_shares = shares[bigrams.ids[:, 0]] * 10.0**bigrams.log10
            listed, wanted = (pa.array(each.ids[:, :2] @ [len(symbols), 1]) for each in longer)
            contexts = pc.index_in(wanted, listed).fill_null(0).to_numpy()
            ids, trigram_shares = trigrams.ids, bigram_shares[contexts] * 10.0**trigrams.log10
        is_edge = np.array([symbol in (START, END, UNKNOWN) for symbol in symbols])
        return cls(
            words=[unescape(symbol).lower() for symbol in symbols],
            shares=np.where(is_edge, 0, shares),
            trigrams=np.where(is_edge[ids], EDGE, ids).T.astype(np.int32),
            trigram_shares=trigram_shares,
        )
