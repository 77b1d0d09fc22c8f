"""A trained baseline: a sum of members like an ensemble, with all their weights in one file."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.settings import Settings
from nli_spark.storage.arrays import Arrays, load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.linear import LinearModel
from nli_spark.systems.member import Member, as_members

_FILE_NAME = "tfidf.npz"


class TfidfClassifier(EnsembleClassifier):
    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        arrays = load_arrays(folder / _FILE_NAME)
        ngrams = [TextNgrams.stored(fields) for fields in description["ngrams"]]
        tfidfs = [Tfidf.from_arrays(part(arrays, str(place))) for place in range(len(ngrams))]
        linear = LinearModel(**part(arrays, "linear"))
        return cls(as_members(ngrams, tfidfs, linear), np.zeros_like(linear.intercepts))


def save_tfidf(members: Sequence[Member], folder: Location) -> dict[str, Any]:
    """Write their arrays, and return the JSON that `TfidfClassifier.load` needs with them."""
    parts: dict[str, Arrays] = {str(place): vars(member.tfidf) for place, member in enumerate(members)}
    parts["linear"] = {
        "weights": np.vstack([member.linear.weights for member in members]),
        "intercepts": np.sum([member.linear.intercepts for member in members], axis=0),
    }
    save_arrays(folder / _FILE_NAME, nested(parts))
    return {"ngrams": [vars(member.features) for member in members]}


CLASSIFIER = TfidfClassifier
