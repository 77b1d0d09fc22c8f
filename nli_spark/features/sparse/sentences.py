"""The features of Cimino and Dell'Orletta (2017), section 3.2, counted sentence by sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.schema import Layer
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
from nli_spark.features.terms import token_spans

Floats = NDArray[np.float64]
_FUNCTION_TAGS = ("DET", "CCONJ", "ADP", "SCONJ", "INTJ")
_RATIO_CHUNKS = (100, 200, 300, 400)


class Sentences:
    """A block of annotated essays as flat arrays, with an entry for each token."""

    def __init__(self, block: pa.RecordBatch) -> None:
        self.block = block
        self.essay_offsets = _offsets(block["tokens"])  # among the sentences
        self.offsets = _offsets(block["tokens"].flatten())  # of the sentences, among the tokens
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

    @property
    def is_left_of_head(self) -> NDArray[np.bool_]:
        return np.arange(len(self.heads)) < self.heads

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


def _offsets(lists: pa.Array) -> Positions:
    return offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())


@dataclass(frozen=True)
class Family:
    count: Callable[[Sentences, int], NgramCounts]  # up to an order, with a row for each sentence
    weighting: Weighting
    layers: tuple[Layer, ...] = ()  # besides the tokens
    max_order: int | None = None


def _characters(sentences: Sentences, order: int) -> NgramCounts:
    return TextNgrams("characters", order, lowercase=False).count(sentences.as_written())


def _runs_of(column: str) -> Callable[[Sentences, int], NgramCounts]:
    def count(sentences: Sentences, order: int) -> NgramCounts:
        return NgramCounts.of(ngram_keys(sentences.keys(column), sentences.offsets, order), sentences.offsets)

    return count


def _function_words(sentences: Sentences, order: int) -> NgramCounts:
    """Runs of function words, with the other words passed over."""
    chosen = pc.is_in(sentences.values("coarse_tags"), pa.array(_FUNCTION_TAGS)).to_numpy(
        zero_copy_only=False
    )
    offsets = offsets_of(chosen)[sentences.offsets]
    return NgramCounts.of(ngram_keys(sentences.keys("tokens")[chosen], offsets, order), offsets)


def _tag_lemmas(sentences: Sentences, order: int) -> NgramCounts:
    """Runs of pairs: a token's coarse tag with the next token's lemma."""
    tags = np.delete(sentences.keys("coarse_tags"), sentences.offsets[1:] - 1)
    lemmas = np.delete(sentences.keys("lemmas"), sentences.offsets[:-1])
    offsets = sentences.offsets - np.arange(len(sentences.offsets))
    return NgramCounts.of(ngram_keys(pair_keys(tags, lemmas), offsets, order), offsets)


def _sided_relations(sentences: Sentences) -> Keys:
    return pair_keys(sentences.keys("relations"), sentences.is_left_of_head.astype(np.uint64))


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
    "characters": Family(_characters, "log-frequency"),
    "words": Family(_runs_of("tokens"), "presence"),
    "lemmas": Family(_runs_of("lemmas"), "frequency", ("lemmas",)),
    "function-words": Family(_function_words, "frequency", ("coarse_tags",), max_order=3),
    "coarse-tags": Family(_runs_of("coarse_tags"), "log-frequency", ("coarse_tags",)),
    "tag-lemmas": Family(_tag_lemmas, "frequency", ("coarse_tags", "lemmas")),
    "linear-dependencies": Family(_runs_of("relations"), "frequency", ("syntax",)),
    "hierarchical-dependencies": Family(_hierarchical_dependencies, "log-frequency", ("syntax",)),
    "head-dependents": Family(_head_dependents, "frequency", ("coarse_tags", "syntax"), max_order=1),
    "prompt": Family(_prompt, "presence", max_order=1),
}


@dataclass(frozen=True)
class Measures:
    """The dense features: lengths, type-token ratios, and summaries of an essay's sentences."""

    sentences: Positions  # of each essay
    tokens: Positions  # of each sentence
    characters: Positions  # in each sentence's tokens
    type_token_ratios: Floats  # a row for each essay

    @classmethod
    def of(cls, sentences: Sentences) -> Self:
        words = sentences.keys("tokens")
        characters = offsets_of(pc.utf8_length(sentences.values("tokens")).to_numpy())[sentences.offsets]
        ratios = np.zeros((len(sentences.block), len(_RATIO_CHUNKS)))
        for essay, (start, end) in enumerate(pairwise(sentences.offsets[sentences.essay_offsets])):
            _, first_uses = np.unique(words[start:end][: _RATIO_CHUNKS[-1]], return_index=True)
            types = np.searchsorted(np.sort(first_uses), _RATIO_CHUNKS)
            ratios[essay] = types / np.minimum(_RATIO_CHUNKS, max(end - start, 1))
        return cls(np.diff(sentences.essay_offsets), np.diff(sentences.offsets), np.diff(characters), ratios)

    @classmethod
    def stacked(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(block, field.name) for block in blocks]) for field in fields(cls))
        )

    @property
    def offsets(self) -> Positions:
        """Of the essays, among the sentences."""
        return offsets_of(self.sentences)

    @property
    def essay_tokens(self) -> Positions:
        return self._by_essay(self.tokens)

    def sentences_of(self, essays: Positions) -> Positions:
        sizes = self.sentences[essays]
        return (self.offsets[essays] - offsets_of(sizes)[:-1]).repeat(sizes) + np.arange(sizes.sum())

    def sentence_lengths(self) -> Floats:
        """Tokens, and characters to a token."""
        return np.column_stack([self.tokens, self.characters / self.tokens])

    def essay_lengths(self) -> Floats:
        """Tokens, characters to a token, and the mean and deviation of tokens to a sentence."""
        tokens = self.essay_tokens
        word_length = self._by_essay(self.characters) / np.maximum(tokens, 1)
        mean, deviation, *_ = self.summaries(self.tokens[:, None].astype(np.float64))
        return np.column_stack([tokens, word_length, mean, deviation])

    def summaries(self, values: Floats) -> tuple[Floats, ...]:
        """Each essay's mean, deviation, product, maximum and minimum of a table with a row for each sentence.

        All are 0 for an essay with no sentences.
        """
        mean = self.means(values)
        deviation = np.sqrt(self.means((values - mean.repeat(self.sentences, axis=0)) ** 2))
        with np.errstate(over="ignore", under="ignore"):
            product = self._reduce(np.multiply, values)
        return mean, deviation, product, self._reduce(np.maximum, values), self._reduce(np.minimum, values)

    def means(self, values: Floats) -> Floats:
        return self._reduce(np.add, values) / np.maximum(self.sentences, 1)[:, None]

    def _reduce(self, operation: np.ufunc, values: Floats) -> Floats:
        result, filled = np.zeros((len(self.sentences), values.shape[1])), self.sentences > 0
        result[filled] = operation.reduceat(values, self.offsets[:-1][filled])
        return result

    def _by_essay(self, values: Positions) -> Positions:
        return np.diff(offsets_of(values)[self.offsets])
