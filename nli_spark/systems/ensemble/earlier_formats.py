"""Ensembles that were stored in formats 1 and 2, and the two kinds of member that only they have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.features.cross_entropy import distance_terms, entropies, normalised
from nli_spark.features.sparse.counts import (
    Keys,
    NgramCounts,
    Values,
    columns_of,
    offsets_of,
    pair_keys,
    string_keys,
)
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.features.stored_models import open_models
from nli_spark.features.streams import Family
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question, token_terms
from nli_spark.features.tokens import Tokens
from nli_spark.lm.symbols import TokenScores
from nli_spark.settings import Settings
from nli_spark.storage.arrays import Arrays, load_arrays, part
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.member import KernelMember, Member
from nli_spark.systems.interface import KenlmScores, Rows, Scores
from nli_spark.systems.linear import LinearModel

Loaded = tuple[list[Member], Floats]  # the members, and the ensemble's intercepts
_UNKNOWN_WORD = -2
_CONTEXT_KINDS = 4


def load_format_1(settings: Settings, folder: Location, description: Mapping[str, Any]) -> Loaded:
    """All the weights are in one file."""
    arrays = load_arrays(folder / "ensemble.npz")
    combiner = part(arrays, "combiner")
    labels = len(combiner["intercepts"])
    members: list[Member] = []
    for place, kernel in enumerate(description["members"]):
        own = part(arrays, str(place))
        # The idf ends with that of an unseen n-gram.
        idf, unseen_idf = own["idf"][:-1], float(own["idf"][-1])
        tfidf = Tfidf(own["keys"], idf, unseen_idf, "log" if kernel["repeats"] else "presence")
        linear = LinearModel(own["weights"], np.zeros(labels))
        members.append(KernelMember(TextNgrams.stored(kernel["ngrams"]), tfidf, linear))

    stored = description["language_models"]
    families = open_models(settings, folder, stored) if stored else {}
    for place, (family, files) in enumerate(families.items()):
        # Every family's shares come first, and then every family's distance from the background.
        columns = list(range(place * labels, (place + 1) * labels))
        if len(files) > labels:
            columns.append(len(families) * labels + place)
        centre, weights = combiner["language_centre"][columns], combiner["language_weights"][columns]
        members.append(_LanguageMember(family, files, centre, weights))
    return members, combiner["intercepts"]


def load_format_2(settings: Settings, folder: Location, description: Mapping[str, Any]) -> Loaded:
    """Each member has a file, named after it."""
    members: list[Member] = []
    for stored in description["members"]:
        if stored["kind"] == "language models":
            [(family, files)] = open_models(settings, folder, stored).items()
            arrays = load_arrays(folder / f"{family.stem}.npz")
            members.append(_LanguageMember(family, files, **part(arrays, "combiner")))
        elif stored["kind"] == "substitutions":
            members.append(_TokenSubstitutions.from_arrays(load_arrays(folder / "substitutions.npz")))
        else:
            name = "frames" if stored["kind"] == "frames" else stored["ngrams"]["unit"]
            members.append(KernelMember.load(folder / f"{name}.npz", stored))
    return members, np.array(description["intercepts"])


def kenlm_files(members: Sequence[Member]) -> dict[Family, Sequence[Location]]:
    return {member.family: member.files for member in members if isinstance(member, _LanguageMember)}


@dataclass(frozen=True)
class _LanguageMember:
    """Its inputs are each L1's share and, with a background, D(t, Mi) averaged over the L1s."""

    family: Family
    files: Sequence[Location]  # each L1's model, and then the background's, if there is one
    centre: Floats  # [inputs]
    weights: Floats  # [inputs, L1s]

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        scored, labels = kenlm_scores[self.family], self.weights.shape[1]
        terms, filled = _share_terms(scored, labels), np.flatnonzero(np.diff(scored.offsets))
        inputs = np.zeros((len(block), labels))
        inputs[filled] = np.add.reduceat(terms, scored.offsets[filled], axis=1, dtype=np.float64).T
        if len(self.files) > labels:
            distances = normalised(entropies([scored]))
            inputs = np.column_stack([inputs, np.nan_to_num(distances).mean(axis=1)])
        return (inputs - self.centre) @ self.weights

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        scored, labels = question.kenlm_scores[self.family], self.weights.shape[1]
        terms, weights = _share_terms(scored, labels), self.weights @ contrast
        if len(self.files) > labels:
            terms = np.vstack([terms, distance_terms(scored).mean(axis=0)])
        found.add_symbols(question, self.family, weights @ terms, float(weights @ self.centre))


def _share_terms(scores: TokenScores, labels: int) -> Floats:
    """[L1s, positions]: (a symbol's probability / its mean over the L1s - 1) / the length of its text."""
    chances = np.where(scores.unknown, 0, np.exp(float(np.log(10)) * scores.log10))[:labels]
    mean, lengths = chances.mean(axis=0), np.diff(scores.offsets)
    shares = np.divide(chances, mean, out=np.ones_like(chances), where=mean > 0)
    return (shares - 1) / np.repeat(lengths, lengths).astype(shares.dtype)


@dataclass(frozen=True)
class _TokenSubstitutions:
    """Like `Substitutions`, but of the annotator's tokens, with four contexts within a sentence."""

    words: pa.Array
    tables: Arrays  # ascending `contexts`, the `starts` of their entries, `expected` words, `probabilities`
    tfidf: Tfidf
    linear: LinearModel

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "_TokenSubstitutions":
        tables = part(arrays, "expectations")
        content, ends = tables["characters"].tobytes().decode(), tables["word_ends"].tolist()
        words = pa.array([content[start:end] for start, end in pairwise(ends)], pa.string())
        tfidf = Tfidf.from_arrays(part(arrays, "kernel.tfidf"))
        return cls(words, tables, tfidf, LinearModel(**part(arrays, "kernel.linear")))

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        tokens = Tokens.of(block["tokens"])
        return self.linear.scores(self._rows(tokens, *self._pairs(tokens)))

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        """A pair's term goes to the written words, in proportion to what each added to the pair."""
        tokens = Tokens.of(question.essay["tokens"])
        places, keys, amounts = self._pairs(tokens)
        row = self._rows(tokens, places, keys, amounts)
        by_pair = row.data * (self.linear.weights[row.indices] @ contrast)
        pairs = columns_of(keys, self.tfidf.keys[row.indices])
        places, amounts, pairs = places[pairs >= 0], amounts[pairs >= 0], pairs[pairs >= 0]
        by_use = by_pair[pairs] * amounts / np.bincount(pairs, amounts)[pairs]
        by_token = np.bincount(places, by_use, len(tokens.numbers)).astype(np.float64)
        found.in_text[Substitutions.name] = token_terms(question, by_token)
        found.elsewhere[BASELINE] += float(self.linear.intercepts @ contrast)

    def _rows(self, tokens: Tokens, places: Rows, keys: Keys, amounts: Values) -> sparse.csr_matrix:
        offsets = np.searchsorted(places, tokens.text_offsets)
        return self.tfidf.transform(NgramCounts.of(keys[:, None], offsets, amounts))

    def _pairs(self, tokens: Tokens) -> tuple[Rows, Keys, Values]:
        """For each pair: the written token's place, ascending, the pair's key, and the probability."""
        distinct, tables = pa.array(tokens.words, pa.string()), self.tables
        written = pc.index_in(distinct, self.words).fill_null(_UNKNOWN_WORD).to_numpy()[tokens.numbers]
        # A context's code has three digits: two words, counted from _UNKNOWN_WORD, and the context's kind.
        two_before, before, after = (tokens.neighbours(written, distance) for distance in (-2, -1, 1))
        first = np.column_stack([0 * before, 0 * before, two_before, before]).astype(np.int64) - _UNKNOWN_WORD
        second = np.column_stack([before, after, before, after]) - _UNKNOWN_WORD
        codes = (first * (len(self.words) - _UNKNOWN_WORD) + second) * _CONTEXT_KINDS + range(_CONTEXT_KINDS)
        contexts = columns_of(codes.ravel().astype(np.uint64), tables["contexts"].view(np.uint64))
        starts, sizes = tables["starts"][contexts], np.diff(tables["starts"])[contexts] * (contexts >= 0)
        entries = (starts - offsets_of(sizes)[:-1]).repeat(sizes) + np.arange(sizes.sum())
        places = (np.arange(len(sizes)) // _CONTEXT_KINDS).repeat(sizes)
        differs = tables["expected"][entries] != written[places]
        places, entries = places[differs], entries[differs]
        expected = self._word_keys[tables["expected"][entries]]
        keys = pair_keys(expected, string_keys(distinct)[tokens.numbers[places]])
        return places, keys, tables["probabilities"][entries]

    @cached_property
    def _word_keys(self) -> Keys:
        return string_keys(self.words)
