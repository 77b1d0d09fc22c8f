"""What a score may owe to something other than language: the essays' prompts, and copied text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array, triu
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.words import lower_case_words
from nli_spark.evaluation.metrics import Estimate, Predictions, Rows
from nli_spark.features.sparse.counts import NO_KEY, Keys, ngram_keys, offsets_of, string_keys
from nli_spark.spark.runner import Runner
from nli_spark.systems.folds import grouped_splits
from nli_spark.systems.interface import Split

# A confound is notable once it explains this part of the score's lead over chance, or more.
_NOTABLE_SHARE = 0.25
_SHINGLE_WORDS = 4
_LEAST_OVERLAP = 0.5
# A run of words that more essays have is the prompt's or the language's. Ignoring it keeps the cost linear.
_MOST_ESSAYS_OF_A_SHINGLE = 50


@dataclass(frozen=True)
class PromptAlone:
    """What the prompt alone predicts."""

    predictions: Predictions
    folds: str  # on which folds
    seen_in_training: bool | None  # whether the system had learned from these prompts, if that is known


def metadata_predictions(
    metadata: pd.DataFrame, targets: Rows, groups: Rows, splits: list[Split]
) -> Predictions | None:
    """What a logistic regression on these columns alone predicts. None where they are the same throughout."""
    metadata = metadata.fillna("")
    if (metadata.nunique() < 2).all():
        return None
    # Only the set of values is shared with held-out essays: one unseen in training gets no weight.
    features = OneHotEncoder().fit_transform(metadata)
    predicted = []
    for split in splits:
        known = targets[split.train]
        if len(np.unique(known)) < 2:
            predicted.append(np.full(len(split.test), known[0] if len(known) else 0))
            continue
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        predicted.append(classifier.fit(features[split.train], known).predict(features[split.test]))
    rows = np.concatenate([split.test for split in splits])
    return Predictions(targets[rows], np.concatenate(predicted), groups[rows])


def prompt_alone_in_new_folds(
    held_out: pd.DataFrame, answers: Predictions, folds: int, seed: int, seen_in_training: bool | None
) -> PromptAlone | None:
    """For essays whose own training essays are not at hand, or have other prompts."""
    splits = grouped_splits(np.arange(len(held_out)), answers.truth, answers.groups, folds, seed)
    found = metadata_predictions(held_out[["prompt"]], answers.truth, answers.groups, splits)
    return PromptAlone(found, "new folds of the held-out essays", seen_in_training) if found else None


def notable_lead(score: float, chance: float) -> float:
    """How much of a system's macro-F1 a confound must explain."""
    return _NOTABLE_SHARE * max(score - chance, 0)


def is_notable(without_text: Estimate, score: float, chance: float) -> bool:
    return without_text.interval[0] > chance and without_text.value - chance >= notable_lead(score, chance)


def near_duplicates(corpus: Corpus, runner: Runner) -> pd.DataFrame:
    """Each pair's essays, `first` and `second`, and their `overlap`: shared runs of words over all runs."""
    by_row = {row: keys for batch in corpus.map_batches(runner, _shingles) for row, keys in batch.items()}
    shingles = [by_row[row] for row in range(len(by_row))]
    sizes = np.array([len(own) for own in shingles])
    _, columns, essay_counts = np.unique(np.concatenate(shingles), return_inverse=True, return_counts=True)
    telling = ((essay_counts > 1) & (essay_counts <= _MOST_ESSAYS_OF_A_SHINGLE))[columns]
    cells = (np.arange(len(sizes)).repeat(sizes)[telling], columns[telling])
    has = csr_array((np.ones(telling.sum(), np.int32), cells), (len(sizes), len(essay_counts)))
    shared = triu(has @ has.T, k=1).tocoo()
    overlap = shared.data / (sizes[shared.row] + sizes[shared.col] - shared.data)
    similar = pd.DataFrame({"first": shared.row, "second": shared.col, "overlap": overlap})
    # Each exact copy is paired with its first, however short it is and however many there are.
    rows = corpus.essays.index.to_series()
    first = rows.groupby(corpus.essays["digest"]).transform("min")
    copies = pd.DataFrame({"first": first, "second": rows, "overlap": 1.0})[first != rows]
    pairs = pd.concat([copies, similar[overlap >= _LEAST_OVERLAP]]).drop_duplicates(["first", "second"])
    return pairs.sort_values(["overlap", "first", "second"], ascending=[False, True, True], ignore_index=True)


def _shingles(block: pa.RecordBatch, rows: Rows) -> dict[int, Keys]:
    """For each essay, the keys of its distinct runs of four words."""
    texts = [lower_case_words(text) for text in block["text"].to_pylist()]
    offsets = offsets_of([len(words) for words in texts])
    symbols = string_keys(pa.array([word for words in texts for word in words], pa.string()))
    keys = ngram_keys(symbols, offsets, _SHINGLE_WORDS)[:, -1]
    by_essay = zip(rows.tolist(), np.split(keys, offsets[1:-1]), strict=False)
    return {row: np.unique(own[own != NO_KEY]) for row, own in by_essay}
