"""What every scorer returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TokenScores:
    """Some texts under some models. A position is a symbol, or the </s> that ends each sentence."""

    log10: NDArray[np.floating]  # models x positions; an unknown symbol has the probability of <unk>
    unknown: NDArray[np.bool_]  # models x positions
    offsets: NDArray[np.integer]  # text i has the positions from offsets[i] up to offsets[i + 1]
