"""What every scorer returns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


@dataclass(frozen=True)
class TokenScores:
    """Some texts under some models. A position is a symbol, or the </s> that ends each sentence."""

    log10: NDArray[np.floating]  # models x positions; an unknown symbol has the probability of <unk>
    unknown: NDArray[np.bool_]  # models x positions
    offsets: NDArray[np.integer]  # text i has the positions from offsets[i] up to offsets[i + 1]


def position_offsets(texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """The `offsets` of a list<list<string>> array."""
    symbols = pc.list_value_length(pc.list_flatten(texts)).fill_null(0).to_numpy()
    sentences = pc.list_value_length(texts).fill_null(0).to_numpy()
    sentence_offsets = np.append(0, np.cumsum(symbols + 1, dtype=np.int64))
    return sentence_offsets[np.append(0, np.cumsum(sentences, dtype=np.int64))]
