"""How much of a score is language, and how much is topic, names, authors or copied text."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array, triu

from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.annotate.masking import capitals_show_names, masker_for
from nli_spark.corpus.words import lower_case_words
from nli_spark.evaluation.cross_validation import answers_without_text, cross_validate
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, prompt_folds
from nli_spark.features.sparse.counts import NO_KEY, Keys, ngram_keys, offsets_of, string_keys
from nli_spark.model.metrics import Figures, figures, interval, is_notable, reported, resampled_unit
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
_WARNING_OF_CHECK = {
    "ungrouped": "The score is too high when an author's essays are in several folds. "
    "Keep the `author` column.",
    "unseen_prompt": "Much of the score comes from topic. "
    "On other prompts, expect the figure for unseen prompts.",
    "masked": "Much of the score comes from names and places. "
    "Train with --mask-names or --mask to leave them out.",
    "metadata_only": "Prompt and proficiency alone tell the L1, "
    "so the system may have learned those instead.",
}


def audit(settings: Settings, cache: StageCache, runner: Runner) -> dict[str, Any]:
    """The content of audit.json. A check is null in `checks` if it is in `not_made`, which says why."""
    layers = system_class(settings.system).layers(settings)
    folds, seed = settings.evaluate.folds, settings.seed
    plain = settings.changed({"annotate.mask_names": False, "annotate.mask": None})
    masking = settings.changed({"annotate.mask_names": True})
    corpus = load_corpus(plain, cache, runner, layers)
    evaluated = choose_protocol(corpus, settings)
    why_unmasked = _why_nothing_is_masked(corpus, masking.annotate, runner)
    grouped = new_folds(corpus, folds, seed)

    def predicted(own: Settings, essays: Corpus, protocol: Protocol) -> pd.Series:
        return cross_validate(own, cache, runner, essays, protocol)["predicted"]

    # Each check adds a column, so that all are resampled by author and paired with the reference.
    answers = grouped.held_out(corpus)
    not_made = {}
    answers["grouped"] = predicted(plain, corpus, grouped)
    by_text = pd.factorize(corpus.essays["digest"])[0]
    if by_text.max() > corpus.groups.max():
        anonymous = replace(corpus, groups=by_text, fingerprint=fingerprint(corpus.fingerprint, "ungrouped"))
        answers["ungrouped"] = predicted(plain, anonymous, new_folds(anonymous, folds, seed))
    else:
        not_made["ungrouped"] = "No known author has two essays."
    if corpus.essays["prompt"].nunique() > 1:
        answers["unseen_prompt"] = predicted(plain, corpus, prompt_folds(corpus, _MOST_PROMPT_SETS, seed))
    else:
        not_made["unseen_prompt"] = "The essays do not have two prompts."
    if why_unmasked:
        not_made["masked"] = why_unmasked
    else:
        answers["masked"] = predicted(masking, load_corpus(masking, cache, runner, layers), grouped)
    answers["metadata_only"] = answers_without_text(corpus.essays, ["prompt", "proficiency"], grouped.splits)
    if answers["metadata_only"].isna().all():
        not_made["metadata_only"] = "The essays do not differ in prompt or proficiency."

    chance = 1 / len(corpus.labels)
    reference = figures(answers, "grouped")
    checks = {
        name: None if name in not_made else _compared(name, figures(answers, name), reference, chance)
        for name in ("grouped", *_WARNING_OF_CHECK)
    }
    warnings = [_WARNING_OF_CHECK[name] for name, found in checks.items() if found and found["flagged"]]
    pairs = _near_duplicates(corpus, runner, evaluated)
    if crossing := sum(pair["across_folds"] for pair in pairs):
        warnings.append(f"{crossing} pairs of near-duplicate essays lie in different folds.")
    return {
        "format_version": AUDIT_FORMAT,
        "system": settings.system,
        "notice": sample_notice(settings),
        "essays": len(answers),
        "left_out": grouped.unused(corpus),
        "protocol": grouped.description,
        "resampled": resampled_unit(answers["author"].notna()),
        "chance_macro_f1": chance,
        "checks": checks,
        "not_made": not_made,
        "near_duplicates": pairs,
        "warnings": warnings,
        "settings": settings.for_the_record(),
    }


def _why_nothing_is_masked(corpus: Corpus, masking: AnnotateSettings, runner: Runner) -> str | None:
    """Masking that changes no essay would leave the score as it is, and so look like a passed check."""
    masker = masker_for(masking)
    sample = corpus.subset(np.arange(min(len(corpus.essays), 1000))).annotated
    if not masking.mask and not capitals_show_names(sample["text"].to_pylist()):
        return "These essays do not mark names with capitals. List the names in a file, and give --mask FILE."

    def has_names(essays: pa.RecordBatch, rows: np.ndarray) -> bool:
        return any(masker and masker.mask(text) != text for text in essays["text"].to_pylist())

    if not any(corpus.map_batches(runner, has_names)):
        return "No name was found in any essay. To mask words of your own, list them and give --mask FILE."
    return None


def _compared(name: str, found: Figures, reference: Figures, chance: float) -> dict[str, Any]:
    change = found.macro_f1 - reference.macro_f1
    if name == "ungrouped":
        flagged = interval(change)[0] > 0
    else:
        explained = found.macro_f1 - chance if name == "metadata_only" else -change
        flagged = is_notable(explained, reference.macro_f1[0], chance)
    return {**found.headline, **reported(change=change), "flagged": flagged}


def _near_duplicates(corpus: Corpus, runner: Runner, protocol: Protocol) -> list[dict[str, Any]]:
    """Each pair's ids, its `overlap` (shared runs of words over all runs), and whether the folds part it."""
    shingles = corpus.map_essays(runner, _shingles)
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
    pairs = pairs.sort_values(["overlap", "first", "second"], ascending=[False, True, True])
    sides = pairs[["first", "second"]].to_numpy(np.int64).T
    folds = protocol.held_out(corpus)["position"].reindex(rows, fill_value=-1).to_numpy()[sides]
    ids = corpus.essays["id"].to_numpy()[sides]
    return pairs.assign(first=ids[0], second=ids[1], across_folds=folds[0] != folds[1]).to_dict("records")


def _shingles(block: pa.RecordBatch) -> list[Keys]:
    """For each essay, the keys of its distinct runs of four words."""
    texts = [lower_case_words(text) for text in block["text"].to_pylist()]
    offsets = offsets_of([len(words) for words in texts])
    symbols = string_keys(pa.array([word for words in texts for word in words], pa.string()))
    keys = ngram_keys(symbols, offsets, _SHINGLE_WORDS)[:, -1]
    return [np.unique(own[own != NO_KEY]) for own in np.split(keys, offsets[1:-1])]
