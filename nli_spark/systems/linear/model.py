"""A linear classifier as plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class LinearModel:
    """To save it, store `vars(model)`. To load it, call `LinearModel(**arrays)`."""

    weights: NDArray[np.float32]  # a row for each feature, a column for each label
    intercepts: NDArray[np.float64]  # -inf for a label that it was not trained on

    def scores(self, features: sparse.csr_matrix) -> NDArray[np.float64]:
        return features @ self.weights + self.intercepts
