"""A trained baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.features.terms import BASELINE, Contributions, Question, feature_terms
from nli_spark.settings import Settings
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Classifier, KenlmScores, Scores
from nli_spark.systems.linear import LinearModel

_FILE_NAME = "tfidf.npz"


@dataclass(frozen=True)
class TfidfClassifier(Classifier):
    """The rows of `linear.weights` are the keys of the first weighting, then those of the next."""

    ngrams: tuple[TextNgrams, ...]
    weightings: tuple[Tfidf, ...]
    linear: LinearModel

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        texts = block["text"].to_pylist()
        return self.linear.scores(features(self.weightings, [kind.count(texts) for kind in self.ngrams]))

    def explain(self, question: Question) -> Contributions:
        found = Contributions(elsewhere={BASELINE: float(question.contrast(self.linear.intercepts))})
        parts = np.split(self.linear.weights, np.cumsum([len(each.keys) for each in self.weightings])[:-1])
        for ngrams, weighting, weights in zip(self.ngrams, self.weightings, parts, strict=True):
            row = weighting.transform(ngrams.count([question.text]))
            occurrences = ngrams.occurrences(question.text)
            own_weights = question.contrast(weights[row.indices])
            found.in_text[ngrams.name] = feature_terms(occurrences, weighting.keys, row, own_weights)
        return found

    def save(self, folder: Location) -> dict[str, Any]:
        parts = {str(place): each.to_arrays() for place, each in enumerate(self.weightings)}
        save_arrays(folder / _FILE_NAME, nested({**parts, "linear": vars(self.linear)}))
        return {"ngrams": [vars(kind) for kind in self.ngrams]}

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        arrays = load_arrays(folder / _FILE_NAME)
        ngrams = tuple(map(TextNgrams.stored, description["ngrams"]))
        weightings = tuple(Tfidf.from_arrays(part(arrays, str(place))) for place in range(len(ngrams)))
        return cls(ngrams, weightings, LinearModel(**part(arrays, "linear")))


def features(weightings: Sequence[Tfidf], counts: Sequence[NgramCounts]) -> sparse.csr_matrix:
    parts = [weighting.transform(each) for weighting, each in zip(weightings, counts, strict=True)]
    return sparse.hstack(parts, format="csr")


CLASSIFIER = TfidfClassifier
