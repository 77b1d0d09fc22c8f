"""The features of Kríž et al.: normalised cross-entropy, nine statistics, the prompt and the proficiency.

D(t, Mi) = H(t, Mi) - H(t, MG), for a text t, an L1's model Mi and the background's MG (sections 4.2 and 4.3).
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.streams import Family, ModelFiles, stream
from nli_spark.lm.loading import KenlmModels, score
from nli_spark.lm.symbols import TokenScores, list_offsets

Floats = NDArray[np.float64]
CATEGORIES = ("prompt", "proficiency")
STATISTICS = (
    "sentences",
    "tokens",
    "characters",
    "tokens_per_sentence",
    "characters_per_token",
    "distinct_tokens",
    "distinct_lowercase_tokens",
    "lexical_variety",
    "lowercase_lexical_variety",
)


def kenlm_scores(batch: pa.RecordBatch, files: ModelFiles, models: KenlmModels) -> dict[Family, TokenScores]:
    """Each family's stream of an annotated batch, under that family's models."""
    return {
        family: score([models[file] for file in own], stream(batch, family)) for family, own in files.items()
    }


def cross_entropies(scores: TokenScores) -> Floats:
    """Texts x models: H in bits a symbol, over the symbols that the model knows. NaN where it knows none."""
    filled = np.flatnonzero(np.diff(scores.offsets))
    starts = scores.offsets[filled]
    found = np.full((len(scores.offsets) - 1, len(scores.log10)), np.nan)
    for model, (log10, unknown) in enumerate(zip(scores.log10, scores.unknown, strict=True)):
        total = np.add.reduceat(np.where(unknown, 0, log10), starts, dtype=np.float64)
        known = np.add.reduceat(~unknown, starts, dtype=np.int32)
        with np.errstate(invalid="ignore"):
            found[filled, model] = -total / known / np.log10(2)
    return found


def normalised(entropy: Floats) -> Floats:
    """Texts x L1s: D, from the entropies under the L1s' models and, in the last column, the background's."""
    return entropy[:, :-1] - entropy[:, -1:]


def feature_matrix(entropies: Iterable[Floats], others: Iterable[Floats]) -> Floats:
    """Texts x features: D from each family's entropies, and then any statistics and `indicators`."""
    return np.hstack([*map(normalised, entropies), *others])


def distance_terms(scores: TokenScores) -> Floats:
    """L1s x positions of one text: what each position adds to D(t, Mi). The last model is the background."""
    known = ~scores.unknown
    bits = -np.where(known, scores.log10, 0).astype(np.float64) / np.log10(2)
    terms = bits / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return terms[:-1] - terms[-1]


def text_statistics(texts: pa.ListArray) -> Floats:
    """Texts x STATISTICS (section 4.6), from a `tokens` column. A ratio is NaN for a text with no tokens."""
    all_sentences = texts.flatten()
    words = all_sentences.flatten()
    text_of_sentence = np.repeat(np.arange(len(texts)), np.diff(list_offsets(texts)))
    text_of_word = np.repeat(text_of_sentence, pc.list_value_length(all_sentences).to_numpy())

    def count_distinct(forms: pa.Array) -> NDArray[np.int64]:
        pairs = np.unique(text_of_word << 32 | forms.dictionary_encode().indices.to_numpy())
        return np.bincount(pairs >> 32, minlength=len(texts))

    sentences = np.bincount(text_of_sentence, minlength=len(texts))
    tokens = np.bincount(text_of_word, minlength=len(texts))
    characters = np.bincount(text_of_word, pc.utf8_length(words).to_numpy(), minlength=len(texts))
    distinct, lowercase = count_distinct(words), count_distinct(pc.utf8_lower(words))
    with np.errstate(invalid="ignore"):
        lengths = [sentences, tokens, characters, tokens / sentences, characters / tokens]
        return np.column_stack([*lengths, distinct, lowercase, distinct / tokens, lowercase / tokens])


def known_values(values: Sequence[str | None]) -> list[str]:
    return sorted({value for value in values if value})


def indicators(values: Sequence[str | None], known: Sequence[str]) -> Floats:
    """A column for each known value. A missing or unseen value is NaN in all, and so has no effect."""
    matches = np.array(values, dtype=object)[:, None] == np.array(known, dtype=object)
    return np.where(matches.any(axis=1, keepdims=True), matches, np.nan)
