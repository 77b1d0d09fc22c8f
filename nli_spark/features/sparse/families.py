"""The n-gram features of Cimino and Dell'Orletta (2017), section 3.2, counted sentence by sentence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.schema import Layer
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.hashing import (
    NO_KEY,
    NO_SUCCESSOR,
    Keys,
    chain_keys,
    ngram_keys,
    offsets_of,
    pair_keys,
    span_keys,
    string_keys,
)
from nli_spark.features.sparse.sentences import Sentences
from nli_spark.features.sparse.text import TextNgrams

# presence: 1. frequency: count / tokens. log-frequency: ln(1 + count) / tokens.
Weighting = Literal["presence", "frequency", "log-frequency"]

_FUNCTION_TAGS = ("DET", "CCONJ", "ADP", "SCONJ", "INTJ")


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
