"""How much of a score is language, and how much is topic, names, authors or copied text."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array, triu

from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.annotate.masking import capitals_show_names, masker_for
from nli_spark.corpus.words import lower_case_words
from nli_spark.evaluation import metrics
from nli_spark.evaluation.cross_validation import cross_validate, metadata_predictions
from nli_spark.evaluation.metrics import Rows, is_notable, notable_lead
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, prompt_folds
from nli_spark.features.sparse.counts import NO_KEY, Keys, ngram_keys, offsets_of, string_keys
from nli_spark.settings import Settings
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import system_class

AUDIT_FORMAT = 1
_MOST_PROMPT_SETS = 10
_SHINGLE_WORDS = 4
_LEAST_OVERLAP = 0.5
# A run of words that more essays have is the prompt's or the language's. Ignoring it keeps the cost linear.
_MOST_ESSAYS_OF_A_SHINGLE = 50


class Check(NamedTuple):
    title: str
    warning: str  # if it is flagged


CHECKS = {
    "grouped": Check("New folds (the reference)", ""),
    "ungrouped": Check(
        "Authors split across folds",
        "The score is too high when an author's essays are in several folds. Keep the `author` column.",
    ),
    "unseen_prompt": Check(
        "Unseen prompts",
        "Much of the score comes from topic. On other prompts, expect the figure for unseen prompts.",
    ),
    "masked": Check(
        "Names and places masked",
        "Much of the score comes from names and places. Train with --mask-names or --mask to leave them out.",
    ),
    "metadata_only": Check(
        "Prompt and proficiency alone",
        "Prompt and proficiency alone tell the L1, so the system may have learned those instead.",
    ),
}


def audit(settings: Settings, cache: StageCache, runner: Runner) -> dict[str, Any]:
    """The content of audit.json. A check is null in `checks` if it is in `not_made`, which says why."""
    layers, folds = system_class(settings.system).layers(settings), settings.evaluate.folds
    plain = settings.changed({"annotate.mask_names": False, "annotate.mask": None})
    masking = settings.changed({"annotate.mask_names": True})
    corpus = load_corpus(plain, cache, runner, layers)
    evaluated = choose_protocol(corpus, settings.evaluate.scheme, folds, settings.seed)
    why_unmasked = _why_nothing_is_masked(corpus, masking.annotate, runner)
    rows = np.arange(len(corpus.essays))
    grouped = new_folds(corpus, rows, folds, settings.seed)
    figures, not_made = {}, {}

    def check(name: str, own: Settings, essays: Corpus, protocol: Protocol) -> None:
        found = cross_validate(own, cache, runner, essays, protocol, calibrated=False)
        # Always resampled by author, so that every interval is paired with the reference's.
        by_author = replace(found, groups=corpus.groups[protocol.tested])
        figures[name] = metrics.figures(by_author, len(corpus.labels))

    check("grouped", plain, corpus, grouped)
    by_text = pd.factorize(corpus.essays["digest"])[0].astype(np.int64)
    if by_text.max() > corpus.groups.max():
        anonymous = replace(corpus, groups=by_text, fingerprint=fingerprint(corpus.fingerprint, "ungrouped"))
        check("ungrouped", plain, anonymous, new_folds(anonymous, rows, folds, settings.seed))
    else:
        not_made["ungrouped"] = "No known author has two essays."
    if by_prompt := prompt_folds(corpus, _MOST_PROMPT_SETS, settings.seed):
        check("unseen_prompt", plain, corpus, by_prompt)
    else:
        not_made["unseen_prompt"] = "The essays do not have two prompts."
    if why_unmasked:
        not_made["masked"] = why_unmasked
    else:
        check("masked", masking, load_corpus(masking, cache, runner, layers), grouped)
    metadata = corpus.essays[["prompt", "proficiency"]]
    if without_text := metadata_predictions(metadata, corpus.targets, corpus.groups, grouped.splits):
        figures["metadata_only"] = metrics.figures(without_text, len(corpus.labels))
    else:
        not_made["metadata_only"] = "The essays do not differ in prompt or proficiency."

    chance = 1 / len(corpus.labels)
    checks = {name: _compared(name, figures, chance) if name in figures else None for name in CHECKS}
    warnings = [CHECKS[name].warning for name, found in checks.items() if found and found["flagged"]]
    pairs = _named_pairs(_near_duplicates(corpus, runner), corpus, evaluated)
    if crossing := sum(pair["across_folds"] for pair in pairs):
        warnings.append(f"{crossing} pairs of near-duplicate essays lie in different folds.")
    return {
        "format_version": AUDIT_FORMAT,
        "system": settings.system,
        "notice": sample_notice(settings),
        "essays": len(rows),
        "left_out": grouped.unused(corpus),
        "protocol": grouped.description,
        "resampled": metrics.resampled_unit(corpus.essays["author"].notna()),
        "chance_macro_f1": chance,
        "checks": checks,
        "not_made": not_made,
        "near_duplicates": pairs,
        "warnings": warnings,
        "settings": settings.for_the_record(),
    }


def _why_nothing_is_masked(corpus: Corpus, masking: AnnotateSettings, runner: Runner) -> str | None:
    """Masking that changes no essay would leave the score as it is, and so look like a passed check."""
    masker, sample = masker_for(masking), corpus.take(np.arange(min(len(corpus.essays), 1000)))
    if not masking.mask and not capitals_show_names(sample["text"].to_pylist()):
        return "These essays do not mark names with capitals. List the names in a file, and give --mask FILE."

    def has_names(essays: pa.RecordBatch, rows: Rows) -> bool:
        return any(masker and masker.mask(text) != text for text in essays["text"].to_pylist())

    if not any(corpus.map_batches(runner, has_names)):
        return "No name was found in any essay. To mask words of your own, list them and give --mask FILE."
    return None


def _compared(name: str, figures: dict[str, metrics.Figures], chance: float) -> dict[str, Any]:
    score, reference = figures[name].macro_f1, figures["grouped"].macro_f1
    change = score - reference
    if name == "metadata_only":
        flagged = is_notable(score, reference.value, chance)
    elif name == "ungrouped":
        flagged = change.interval[0] > 0
    else:
        flagged = change.interval[1] < 0 and -change.value >= notable_lead(reference.value, chance)
    return {**figures[name].headline, **change.named("change"), "flagged": bool(flagged)}


def _near_duplicates(corpus: Corpus, runner: Runner) -> pd.DataFrame:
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


def _named_pairs(pairs: pd.DataFrame, corpus: Corpus, protocol: Protocol) -> list[dict[str, Any]]:
    """Near-duplicates by their ids, and whether `evaluate` would put the two of a pair on different sides."""
    ids, fold = corpus.essays["id"].to_numpy(), np.full(len(corpus.essays), -1)
    fold[protocol.tested] = protocol.folds
    first, second = pairs["first"].to_numpy(np.int64), pairs["second"].to_numpy(np.int64)
    named = pairs.assign(first=ids[first], second=ids[second], across_folds=fold[first] != fold[second])
    return named.to_dict("records")
