"""Whether a text is on a prompt of the training essays, told from its words.

A prompt's profile gives each word (the prompt's writers who use it - 1) * idf, and has the length 1. A text
on a known prompt is much closer to one profile than to the others, so the evidence is the greatest and the
mean of its cosines with them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nli_spark.features.sparse.counts import NgramCounts, summed_by
from nli_spark.features.sparse.text import SINGLE_WORDS, TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.features.terms import Floats
from nli_spark.storage.arrays import load_arrays, nested, part, save_arrays
from nli_spark.storage.location import Location
from nli_spark.systems.interface import Rows, Scores

_FILE_NAME = "prompts.npz"
_MOST_PROFILES = 256  # further prompts share profiles, as every text is compared with each
_LEAST_VARIANCE = 1e-5


@dataclass(frozen=True)
class KnownPrompts:
    words: TextNgrams
    tfidf: Tfidf
    profiles: sparse.csr_matrix  # [prompts, words]
    coefficients: Floats  # of the log-odds: for the greatest cosine, for the mean one, and the intercept

    @classmethod
    def fit(cls, counts: NgramCounts, writers: Rows, prompts: Rows) -> tuple[Self, Floats]:
        """From the training essays' SINGLE_WORDS. Also each one's probability, with its writer left out.

        Each essay serves twice: as a text on a known prompt, and, without its prompt's profile, on a new one.
        """
        prompts = prompts % _MOST_PROFILES
        prompt_count = prompts.max() + 1
        tfidf = Tfidf.of_writers(counts, writers, "presence")
        rows = tfidf.transform(counts)
        pairs, pair_of_row = np.unique(writers * prompt_count + prompts, return_inverse=True)
        users = summed_by(pairs % prompt_count, summed_by(pair_of_row, rows, len(pairs)).sign(), prompt_count)

        def profiles_less(writers_of_a_word: int) -> sparse.csr_matrix:
            fewer = users - writers_of_a_word * users.sign()
            return fewer.multiply(fewer > 0).multiply(tfidf.idf).tocsr()

        unscaled = profiles_less(1)
        scale = sparse.diags(1 / np.sqrt(unscaled.power(2) @ np.ones(len(tfidf.keys))).clip(min=1))
        profiles = (scale @ unscaled).astype(np.float32)
        # An essay's own writer is among the users of each of its words, so its own profile has one less.
        sizes = np.bincount(pairs % prompt_count)[prompts]
        own = np.arange(len(prompts)), prompts
        without_writer = np.asarray((rows @ (scale @ profiles_less(2)).T)[own]).ravel()

        cosines = (rows @ profiles.T).toarray()
        cosines[own] = np.nan
        on_new = _evidence(cosines)
        cosines[own] = without_writer * sizes / (sizes - 1).clip(min=1)
        on_known = _evidence(cosines)
        model = cls(SINGLE_WORDS, tfidf, profiles, _discriminant(on_known, on_new))
        return model, model._from_evidence(on_known)

    def probability(self, texts: Sequence[str]) -> Floats:
        """For each text, that it is on a known prompt."""
        return self.of_counts(self.words.count(texts))

    def of_counts(self, counts: NgramCounts) -> Floats:
        return self._from_evidence(_evidence((self.tfidf.transform(counts) @ self.profiles.T).toarray()))

    def _from_evidence(self, evidence: Floats) -> Floats:
        log_odds = evidence @ self.coefficients[:-1] + self.coefficients[-1]
        return (1 + np.tanh(log_odds / 2)) / 2  # the logistic function, in a form that cannot overflow

    def save(self, folder: Location) -> dict[str, Any]:
        """Write its arrays, and return the JSON that `load` needs with them."""
        profiles = {name: getattr(self.profiles, name) for name in ("data", "indices", "indptr")}
        save_arrays(folder / _FILE_NAME, nested({"tfidf": vars(self.tfidf), "profiles": profiles}))
        return {"ngrams": vars(self.words), "coefficients": self.coefficients.tolist()}

    @classmethod
    def load(cls, folder: Location, description: Mapping[str, Any]) -> Self:
        arrays = load_arrays(folder / _FILE_NAME)
        tfidf, stored = Tfidf.from_arrays(part(arrays, "tfidf")), part(arrays, "profiles")
        shape = len(stored["indptr"]) - 1, len(tfidf.keys)
        profiles = sparse.csr_matrix((stored["data"], stored["indices"], stored["indptr"]), shape)
        words = TextNgrams.stored(description["ngrams"])
        return cls(words, tfidf, profiles, np.array(description["coefficients"]))


def blended(scores: Sequence[Scores], known: Floats) -> Scores:
    """From the scores for known and for new prompts, and each text's probability of a known prompt."""
    for_known, for_new = scores
    return known[:, None] * for_known + (1 - known[:, None]) * for_new


def _evidence(cosines: Floats) -> Floats:
    return np.column_stack([np.nanmax(cosines, axis=1), np.nanmean(cosines, axis=1)]).astype(np.float64)


def _discriminant(on_known: Floats, on_new: Floats) -> Floats:
    """Fisher's linear discriminant: the log-odds between two equally likely Gaussians of one covariance."""
    covariance = (np.cov(on_known.T) + np.cov(on_new.T)) / 2 + _LEAST_VARIANCE * np.eye(2)
    known, new = on_known.mean(axis=0), on_new.mean(axis=0)
    slopes = np.linalg.solve(covariance, known - new)
    return np.append(slopes, -slopes @ (known + new) / 2)
