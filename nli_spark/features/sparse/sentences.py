"""The features of Cimino and Dell'Orletta (2017), section 3.2, counted sentence by sentence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.schema import Layer
from nli_spark.features.sparse.counts import (
    NO_KEY,
    NO_SUCCESSOR,
    Keys,
    NgramCounts,
    Positions,
    chain_keys,
    ngram_keys,
    offsets_of,
    pair_keys,
    span_keys,
    string_keys,
)
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import Weighting
from nli_spark.features.terms import Floats, token_spans
from nli_spark.lm.symbols import list_offsets
from nli_spark.storage.arrays import Arrays

_FUNCTION_TAGS = ("DET", "CCONJ", "ADP", "SCONJ", "INTJ")
_RATIO_CHUNKS = (100, 200, 300, 400)


class Sentences:
    """A block of annotated essays as flat arrays, with an entry for each token."""

    def __init__(self, block: pa.RecordBatch) -> None:
        self.block = block
        self.essay_offsets = list_offsets(block["tokens"])  # among the sentences
        self.offsets = list_offsets(block["tokens"].flatten())  # of the sentences, among the tokens
        self._keys: dict[str, Keys] = {}

    def values(self, column: str) -> pa.Array:
        return self.block[column].flatten().flatten()

    def keys(self, column: str) -> Keys:
        if column not in self._keys:
            self._keys[column] = string_keys(self.values(column).fill_null(""))
        return self._keys[column]

    @cached_property
    def heads(self) -> Positions:
        """The position of each token's head, or NO_SUCCESSOR for a root."""
        heads, lengths = self.values("heads").fill_null(0).to_numpy(), np.diff(self.offsets)
        inside = (heads > 0) & (heads <= lengths.repeat(lengths))
        return np.where(inside, self.offsets[:-1].repeat(lengths) + heads - 1, NO_SUCCESSOR)

    def as_written(self) -> list[str]:
        """Each sentence with its writer's own spacing, or with spaces if the text does not spell it."""
        sentences = []
        for essay in self.block.select(["text", "form", "tokens"]).to_pylist():
            text, own = essay["text"], essay["tokens"] or []
            # CoNLL-U's text is a sentence a line, and its words need not be in it: "im" is "in" and "dem".
            if essay["form"] == "conllu" and len(lines := text.split("\n")) == len(own):
                sentences += lines
                continue
            starts, ends = token_spans(text, chain.from_iterable(own))
            for tokens, (first, beyond) in zip(own, pairwise(offsets_of(list(map(len, own)))), strict=True):
                is_spelled = (starts[first:beyond] < ends[first:beyond]).all()
                sentences.append(text[starts[first] : ends[beyond - 1]] if is_spelled else " ".join(tokens))
        return sentences


@dataclass(frozen=True)
class NgramFamily:
    count: Callable[[Sentences, int], NgramCounts]  # up to an order, with a row for each sentence
    weighting: Weighting
    layers: tuple[Layer, ...] = ()  # besides the tokens
    max_order: int | None = None


def _characters(sentences: Sentences, order: int) -> NgramCounts:
    return TextNgrams("characters", order, lowercase=False).count(sentences.as_written())


def _runs_of(column: str, sentences: Sentences, order: int) -> NgramCounts:
    return NgramCounts.of(ngram_keys(sentences.keys(column), sentences.offsets, order), sentences.offsets)


def _function_words(sentences: Sentences, order: int) -> NgramCounts:
    """Runs of function words, with the other words passed over."""
    chosen = np.asarray(pc.is_in(sentences.values("coarse_tags"), pa.array(_FUNCTION_TAGS)))
    offsets = offsets_of(chosen)[sentences.offsets]
    return NgramCounts.of(ngram_keys(sentences.keys("tokens")[chosen], offsets, order), offsets)


def _tag_lemmas(sentences: Sentences, order: int) -> NgramCounts:
    """Runs of pairs: a token's coarse tag with the next token's lemma."""
    tags = np.delete(sentences.keys("coarse_tags"), sentences.offsets[1:] - 1)
    lemmas = np.delete(sentences.keys("lemmas"), sentences.offsets[:-1])
    offsets = sentences.offsets - np.arange(len(sentences.offsets))
    return NgramCounts.of(ngram_keys(pair_keys(tags, lemmas), offsets, order), offsets)


def _sided_relations(sentences: Sentences) -> Keys:
    is_left_of_head = np.arange(len(sentences.heads)) < sentences.heads
    return pair_keys(sentences.keys("relations"), is_left_of_head.astype(np.uint64))


def _hierarchical_dependencies(sentences: Sentences, order: int) -> NgramCounts:
    """Paths from a token up through its heads."""
    return NgramCounts.of(chain_keys(_sided_relations(sentences), sentences.heads, order), sentences.offsets)


def _head_dependents(sentences: Sentences, order: int) -> NgramCounts:
    """A head's coarse tag with the relations of all its dependents, from left to right."""
    heads = sentences.heads
    dependents = np.flatnonzero(heads != NO_SUCCESSOR)
    by_head = dependents[np.argsort(heads[dependents], kind="stable")]
    bounds = offsets_of(np.bincount(heads[dependents], minlength=len(heads)))
    frames = span_keys(_sided_relations(sentences)[by_head], bounds[:-1], bounds[1:])
    keys = np.where(np.diff(bounds) > 0, pair_keys(sentences.keys("coarse_tags"), frames), NO_KEY)
    return NgramCounts.of(keys[:, None], sentences.offsets)


def _prompt(sentences: Sentences, order: int) -> NgramCounts:
    """Counted in an essay's first sentence, so that the essay has it once."""
    prompts, offsets = sentences.block["prompt"], sentences.essay_offsets
    known = prompts.is_valid().to_numpy(zero_copy_only=False) & (np.diff(offsets) > 0)
    keys = np.full(offsets[-1], NO_KEY)
    keys[offsets[:-1][known]] = string_keys(pc.utf8_lower(prompts.filter(known)))
    return NgramCounts.of(keys[:, None], np.arange(len(keys) + 1))


FAMILIES = {
    "characters": NgramFamily(_characters, "log-frequency"),
    "words": NgramFamily(partial(_runs_of, "tokens"), "presence"),
    "lemmas": NgramFamily(partial(_runs_of, "lemmas"), "frequency", ("lemmas",)),
    "function-words": NgramFamily(_function_words, "frequency", ("coarse_tags",), max_order=3),
    "coarse-tags": NgramFamily(partial(_runs_of, "coarse_tags"), "log-frequency", ("coarse_tags",)),
    "tag-lemmas": NgramFamily(_tag_lemmas, "frequency", ("coarse_tags", "lemmas")),
    "linear-dependencies": NgramFamily(partial(_runs_of, "relations"), "frequency", ("syntax",)),
    "hierarchical-dependencies": NgramFamily(_hierarchical_dependencies, "log-frequency", ("syntax",)),
    "head-dependents": NgramFamily(_head_dependents, "frequency", ("coarse_tags", "syntax"), max_order=1),
    "prompt": NgramFamily(_prompt, "presence", max_order=1),
}


@dataclass(frozen=True)
class FeatureSet:
    orders: dict[str, int]  # the longest n-gram of each of some FAMILIES
    measures: list[str]  # of "lengths" and "type-token-ratios"

    @property
    def of_sentences(self) -> "FeatureSet":
        """Without what only a whole essay has."""
        orders = {name: order for name, order in self.orders.items() if name != "prompt"}
        return FeatureSet(orders, [name for name in self.measures if name != "type-token-ratios"])


def measures_of(sentences: Sentences) -> Arrays:
    """The fields of `Essays` besides the counts. Those of several blocks can be concatenated."""
    words = sentences.keys("tokens")
    ratios = np.zeros((len(sentences.block), len(_RATIO_CHUNKS)))
    for essay, (start, end) in enumerate(pairwise(sentences.offsets[sentences.essay_offsets])):
        _, first_uses = np.unique(words[start:end][: _RATIO_CHUNKS[-1]], return_index=True)
        types = np.searchsorted(np.sort(first_uses), _RATIO_CHUNKS)
        ratios[essay] = types / np.minimum(_RATIO_CHUNKS, max(end - start, 1))
    characters_before = offsets_of(pc.utf8_length(sentences.values("tokens")).to_numpy())
    return {
        "sentences": np.diff(sentences.essay_offsets),
        "tokens": np.diff(sentences.offsets),
        "characters": np.diff(characters_before[sentences.offsets]),
        "type_token_ratios": ratios,
    }


@dataclass(frozen=True)
class Texts:
    """What one classifier sees, before any vocabulary or scaling: a row for each sentence, or each essay."""

    counts: Mapping[str, NgramCounts]  # by family
    tokens: Positions
    dense: Floats
    essays: Positions  # the one that each row belongs to, ascending

    def rows_of(self, essays: Positions) -> Positions:
        """In the order of `essays`."""
        starts, ends = np.searchsorted(self.essays, [essays, essays + 1])
        sizes = ends - starts
        return np.arange(sizes.sum()) + (starts - offsets_of(sizes)[:-1]).repeat(sizes)


@dataclass(frozen=True)
class Essays:
    """The counts and measures of some essays, from which both classifiers' features follow."""

    counts: Mapping[str, NgramCounts]  # by family, with a row for each sentence
    sentences: Positions  # how many each essay has
    tokens: Positions  # how many each sentence has
    characters: Positions  # in each sentence's tokens
    type_token_ratios: Floats  # a row for each essay

    @classmethod
    def of(cls, block: pa.RecordBatch, orders: Mapping[str, int]) -> Self:
        sentences = Sentences(block)
        counts = {name: FAMILIES[name].count(sentences, order) for name, order in orders.items()}
        return cls(counts, **measures_of(sentences))

    def as_sentences(self, features: FeatureSet) -> Texts:
        """The dense features are a sentence's tokens, and its characters to a token."""
        lengths = np.column_stack([self.tokens, self.characters / self.tokens])
        counts = {name: self.counts[name] for name in features.of_sentences.orders}
        dense = lengths if "lengths" in features.measures else lengths[:, :0]
        return Texts(counts, self.tokens, dense, np.arange(len(self.sentences)).repeat(self.sentences))

    def as_documents(self, features: FeatureSet, probabilities: Floats | None) -> Texts:
        """`probabilities` is sentences x labels, from the sentence classifier."""
        tokens, characters = self._reduce(np.add, np.column_stack([self.tokens, self.characters])).T
        dense = [np.empty((len(tokens), 0))]
        if "lengths" in features.measures:
            mean, deviation, *_ = self.summaries(self.tokens[:, None])
            dense += [tokens, characters / np.maximum(tokens, 1), mean, deviation]
        if "type-token-ratios" in features.measures:
            dense.append(self.type_token_ratios)
        if probabilities is not None:
            dense += self.summaries(probabilities)
        return Texts(
            self._counts_by_essay, tokens.astype(np.int64), np.column_stack(dense), np.arange(len(tokens))
        )

    def summaries(self, values: NDArray[np.number]) -> list[Floats]:
        """Each essay's mean, deviation, product, maximum and minimum of a table with a row for each sentence.

        All are 0 for an essay with no sentences.
        """
        mean = self.means(values)
        deviation = np.sqrt(self.means((values - mean.repeat(self.sentences, axis=0)) ** 2))
        with np.errstate(over="ignore", under="ignore"):
            product = self._reduce(np.multiply, values)
        return [mean, deviation, product, self._reduce(np.maximum, values), self._reduce(np.minimum, values)]

    def means(self, values: NDArray[np.number]) -> Floats:
        return self._reduce(np.add, values) / np.maximum(self.sentences, 1)[:, None]

    def _reduce(self, operation: np.ufunc, values: NDArray[np.number]) -> Floats:
        result, filled = np.zeros((len(self.sentences), values.shape[1])), self.sentences > 0
        result[filled] = operation.reduceat(values, offsets_of(self.sentences)[:-1][filled])
        return result

    @cached_property
    def _counts_by_essay(self) -> dict[str, NgramCounts]:
        return {name: counts.summed(offsets_of(self.sentences)) for name, counts in self.counts.items()}
