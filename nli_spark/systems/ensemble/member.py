"""The members of a trained ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question, Terms, feature_terms
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import KenlmScores, Scores
from nli_spark.systems.linear import LinearModel

MIN_WRITERS = 2  # of any feature in a model, which must hold nothing that only one writer wrote
CHARACTERS = TextNgrams("characters", 5, lowercase=False, layout=True)
WORDS = TextNgrams("words", 2, lowercase=True)

Features = TextNgrams | Substitutions


class Member(Protocol):
    """The combiners are multiplied into a member's weights, so an ensemble only adds its members' scores."""

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        """[texts, columns], with a column for each L1 under each of the ensemble's combiners."""

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        """Add to `found` the terms whose sum is `scores @ contrast` for the question's text."""


@dataclass(frozen=True)
class KernelMember:
    """A linear model of TF-IDF rows. The dot product of two rows is their texts' spectrum kernel."""

    features: Features
    tfidf: Tfidf
    linear: LinearModel

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return self.linear.scores(self.tfidf.transform(self.features.count(block["text"].to_pylist())))

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        row = self.tfidf.transform(self.features.count([question.text]))
        weights = self.linear.weights[row.indices] @ contrast
        terms = feature_terms(self.features.occurrences(question.text), self.tfidf.keys, row, weights)
        if earlier := found.in_text.get(self.features.name):
            terms = Terms(*map(np.append, vars(earlier).values(), vars(terms).values()))
        found.in_text[self.features.name] = terms
        found.elsewhere[BASELINE] += float(self.linear.intercepts @ contrast)

    def save(self, file: Location) -> dict[str, Any]:
        """Write its arrays, and return the JSON that `load` needs with them."""
        parts = {"tfidf": self.tfidf.to_arrays(), "linear": vars(self.linear)}
        ngrams = self.features
        if isinstance(ngrams, Substitutions):
            parts["substitutions"] = {name: each for name, each in vars(ngrams).items() if name != "words"}
            ngrams = ngrams.words
        save_arrays(file, nested(parts))
        return {"kind": "kernel", "file": file.name, "ngrams": vars(ngrams)}

    @classmethod
    def load(cls, file: Location, description: Mapping[str, Any]) -> Self:
        arrays, ngrams = load_arrays(file), TextNgrams.stored(description["ngrams"])
        tables = part(arrays, "substitutions")
        features = Substitutions(ngrams, **tables) if tables else ngrams
        return cls(features, Tfidf.from_arrays(part(arrays, "tfidf")), LinearModel(**part(arrays, "linear")))
