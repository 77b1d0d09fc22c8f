"""Ensembles that were stored in formats 1 and 2, and the two kinds of member that only they have."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.features.cross_entropy import cross_entropies, distance_terms, normalised
from nli_spark.features.sparse.counts import Keys, NgramCounts, Values, columns_of, pair_keys, string_keys
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Tfidf
from nli_spark.features.stored_models import open_models
from nli_spark.features.streams import Family, ModelFiles
from nli_spark.features.substitutions import Substitutions
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question, token_terms
from nli_spark.features.tokens import Tokens
from nli_spark.lm.symbols import TokenScores
from nli_spark.settings import Settings
from nli_spark.storage.arrays import Arrays, load_arrays, part
from nli_spark.storage.location import Location
from nli_spark.systems.interface import KenlmScores, Rows, Scores
from nli_spark.systems.linear import LinearModel
from nli_spark.systems.member import Member

AnyMember: TypeAlias = "Member | _LanguageMember | _TokenSubstitutions"
# The members, the ensemble's intercepts, and each family's language models: the L1s', then any background.
Loaded = tuple[list[AnyMember], Floats, ModelFiles]
_UNKNOWN_WORD = -2
_CONTEXT_KINDS = 4


def format_1(settings: Settings, folder: Location, description: Mapping[str, Any]) -> Loaded:
    """All the weights are in one file."""
    arrays = load_arrays(folder / "ensemble.npz")
    combiner = part(arrays, "combiner")
    labels = len(combiner["intercepts"])
    members: list[AnyMember] = []
    for place, kernel in enumerate(description["members"]):
        own = part(arrays, str(place))
        # The idf ends with that of an unseen n-gram.
        idf, unseen_idf = own["idf"][:-1], float(own["idf"][-1])
        tfidf = Tfidf(own["keys"], idf, unseen_idf, "log" if kernel["repeats"] else "presence")
        linear = LinearModel(own["weights"], np.zeros(labels))
        members.append(Member(TextNgrams.stored(kernel["ngrams"]), tfidf, linear))

    stored = description["language_models"]
    families = open_models(settings, folder, stored) if stored else {}
    for place, (family, files) in enumerate(families.items()):
        # Every family's shares come first, and then every family's distance from the background.
        columns = list(range(place * labels, (place + 1) * labels))
        if len(files) > labels:
            columns.append(len(families) * labels + place)
        centre, weights = combiner["language_centre"][columns], combiner["language_weights"][columns]
        members.append(_LanguageMember(family, centre, weights))
    return members, combiner["intercepts"], families


def format_2(settings: Settings, folder: Location, description: Mapping[str, Any]) -> Loaded:
    """Each member has a file, named after it."""
    members: list[AnyMember] = []
    families = {}
    for stored in description["members"]:
        if stored["kind"] == "language models":
            [(family, files)] = open_models(settings, folder, stored).items()
            families[family] = files
            arrays = load_arrays(folder / f"{family.stem}.npz")
            members.append(_LanguageMember(family, **part(arrays, "combiner")))
        elif stored["kind"] == "substitutions":
            members.append(_TokenSubstitutions(load_arrays(folder / "substitutions.npz")))
        else:
            name = "frames" if stored["kind"] == "frames" else stored["ngrams"]["unit"]
            members.append(Member.load(folder / f"{name}.npz", stored))
    return members, np.array(description["intercepts"]), families


@dataclass(frozen=True)
class _LanguageMember:
    """Its inputs are each L1's share and, with a background, D(t, Mi) averaged over the L1s."""

    family: Family
    centre: Floats  # [inputs]
    weights: Floats  # [inputs, L1s]

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        scored, labels = kenlm_scores[self.family], self.weights.shape[1]
        terms, filled = _share_terms(scored, labels), np.flatnonzero(np.diff(scored.offsets))
        inputs = np.zeros((len(block), labels))
        inputs[filled] = np.add.reduceat(terms, scored.offsets[filled], axis=1, dtype=np.float64).T
        if len(self.centre) > labels:
            distances = normalised(cross_entropies(scored))
            inputs = np.column_stack([inputs, np.nan_to_num(distances).mean(axis=1)])
        return (inputs - self.centre) @ self.weights

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        scored, labels = question.kenlm_scores[self.family], self.weights.shape[1]
        terms, weights = _share_terms(scored, labels), self.weights @ contrast
        if len(self.centre) > labels:
            terms = np.vstack([terms, distance_terms(scored).mean(axis=0)])
        found.add_symbols(question, self.family, weights @ terms, float(weights @ self.centre))


def _share_terms(scores: TokenScores, labels: int) -> Floats:
    """[L1s, positions]: (a symbol's probability / its mean over the L1s - 1) / the length of its text."""
    chances = np.where(scores.unknown, 0, np.exp(float(np.log(10)) * scores.log10))[:labels]
    mean, lengths = chances.mean(axis=0), np.diff(scores.offsets)
    shares = np.divide(chances, mean, out=np.ones_like(chances), where=mean > 0)
    return (shares - 1) / np.repeat(lengths, lengths).astype(shares.dtype)


class _TokenSubstitutions:
    """Like `Substitutions`, but of the annotator's tokens, with four contexts within a sentence."""

    def __init__(self, arrays: Arrays) -> None:
        tables = part(arrays, "expectations")
        content, ends = tables["characters"].tobytes().decode(), tables["word_ends"].tolist()
        self.words = pa.array([content[start:end] for start, end in pairwise(ends)], pa.string())
        self.word_keys = string_keys(self.words)
        self.contexts = tables["contexts"].view(np.uint64)  # ascending
        entries = tables["probabilities"], tables["expected"], tables["starts"]
        self.probabilities = sparse.csr_matrix(entries, (len(self.contexts), len(self.words)))
        self.tfidf = Tfidf.from_arrays(part(arrays, "kernel.tfidf"))
        self.linear = LinearModel(**part(arrays, "kernel.linear"))

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        rows, *_ = self._pairs(Tokens.of(block["tokens"]))
        return self.linear.scores(rows)

    def explain(self, question: Question, contrast: Floats, found: Contributions) -> None:
        """A pair's term goes to the written words, in proportion to what each added to the pair."""
        tokens = Tokens.of(question.essay["tokens"])
        row, places, keys, amounts = self._pairs(tokens)
        by_pair = row.data * (self.linear.weights[row.indices] @ contrast)
        pairs = columns_of(keys, self.tfidf.keys[row.indices])
        places, amounts, pairs = places[pairs >= 0], amounts[pairs >= 0], pairs[pairs >= 0]
        by_use = by_pair[pairs] * amounts / np.bincount(pairs, amounts)[pairs]
        by_token = np.bincount(places, by_use, len(tokens.numbers)).astype(np.float64)
        found.in_text[Substitutions.name] = token_terms(question, by_token)
        found.elsewhere[BASELINE] += float(self.linear.intercepts @ contrast)

    def _pairs(self, tokens: Tokens) -> tuple[sparse.csr_matrix, Rows, Keys, Values]:
        """The texts' TF-IDF rows, and for each pair its written token's place, key and probability."""
        distinct = pa.array(tokens.words, pa.string())
        written = pc.index_in(distinct, self.words).fill_null(_UNKNOWN_WORD).to_numpy()[tokens.numbers]
        # A context's code has three digits: two words, counted from _UNKNOWN_WORD, and the context's kind.
        two_before, before, after = (tokens.neighbours(written, distance) for distance in (-2, -1, 1))
        first = np.column_stack([0 * before, 0 * before, two_before, before]).astype(np.int64) - _UNKNOWN_WORD
        second = np.column_stack([before, after, before, after]) - _UNKNOWN_WORD
        codes = (first * (len(self.words) - _UNKNOWN_WORD) + second) * _CONTEXT_KINDS + range(_CONTEXT_KINDS)
        contexts = columns_of(codes.ravel().astype(np.uint64), self.contexts)
        expected = self.probabilities[contexts[contexts >= 0]].tocoo()
        places = np.flatnonzero(contexts >= 0)[expected.row] // _CONTEXT_KINDS
        differs = expected.col != written[places]
        places, amounts = places[differs], expected.data[differs]
        keys = pair_keys(self.word_keys[expected.col[differs]], string_keys(distinct)[tokens.numbers[places]])
        counts = NgramCounts.of(keys[:, None], np.searchsorted(places, tokens.text_offsets), amounts)
        return self.tfidf.transform(counts), places, keys, amounts
