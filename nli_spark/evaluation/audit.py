"""How much of a score is language, and how much is topic, names, authors or copied text."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.evaluation import metrics
from nli_spark.evaluation.confounds import is_notable, metadata_predictions, notable_lead
from nli_spark.evaluation.cross_validation import cross_validate
from nli_spark.evaluation.metrics import with_interval
from nli_spark.evaluation.near_duplicates import near_duplicates
from nli_spark.evaluation.predictions import Predictions
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, prompt_folds
from nli_spark.evaluation.stored import resampled_unit
from nli_spark.evaluation.trial import left_out
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.stages import StageCache
from nli_spark.systems.registry import system_class

AUDIT_FORMAT = 1
_MOST_PROMPT_SETS = 10


@dataclass(frozen=True)
class Check:
    title: str
    needs: str  # why it could not run
    warning: str


CHECKS = {
    "grouped": Check("New folds (the reference)", "", ""),
    "ungrouped": Check(
        "Authors split across folds",
        "no known author has two essays",
        "Folds that split an author's essays flatter the score: keep the `author` column.",
    ),
    "unseen_prompt": Check(
        "Unseen prompts",
        "there are not two prompts",
        "The score falls on prompts that training has not seen: it rests on topic.",
    ),
    "masked": Check(
        "Names and places masked",
        "",
        "The score falls with names and places masked: train with --mask-names to learn from language.",
    ),
    "metadata_only": Check(
        "Prompt and proficiency alone, no text",
        "the essays have no prompt or proficiency",
        "The L1 can be told from prompt and proficiency alone, so a text classifier can learn those instead.",
    ),
}


def audit(settings: Settings, cache: StageCache, runner: Runner) -> dict[str, Any]:
    """The content of audit.json."""
    layers = system_class(settings.system).layers(settings)
    plain = settings.changed({"annotate.mask_names": False})
    masking = settings.changed({"annotate.mask_names": True})
    corpus = load_corpus(plain, cache, runner, layers)
    evaluated = choose_protocol(corpus, settings.evaluate.scheme, settings.evaluate.folds, settings.seed)
    rows = np.arange(len(corpus.essays))
    grouped = new_folds(corpus, rows, settings.evaluate.folds, settings.seed)
    by_prompt = prompt_folds(corpus, _MOST_PROMPT_SETS, settings.seed)
    metadata = corpus.essays[["prompt", "proficiency"]]
    predictions = {
        "grouped": cross_validate(plain, cache, runner, corpus, grouped, calibrated=False),
        "ungrouped": _ungrouped(plain, cache, runner, corpus),
        "unseen_prompt": cross_validate(plain, cache, runner, corpus, by_prompt, calibrated=False)
        if by_prompt
        else None,
        "masked": cross_validate(
            masking, cache, runner, load_corpus(masking, cache, runner, layers), grouped, calibrated=False
        ),
        "metadata_only": metadata_predictions(metadata, corpus.targets, corpus.groups, grouped.splits),
    }
    figures = {
        name: metrics.figures(found, len(corpus.labels)) for name, found in predictions.items() if found
    }
    chance = 1 / len(corpus.labels)
    checks = {name: _compared(name, figures, chance) if name in figures else None for name in CHECKS}
    pairs = _pairs(corpus, evaluated)
    warnings = [CHECKS[name].warning for name, check in checks.items() if check and check["flagged"]]
    if crossing := sum(pair["across_folds"] for pair in pairs):
        warnings.append(f"{crossing} pairs of near-duplicate essays lie in different folds.")
    return {
        "format_version": AUDIT_FORMAT,
        "system": settings.system,
        "notice": sample_notice(settings),
        "essays": len(rows),
        "left_out": left_out(corpus, grouped),
        "protocol": grouped.description,
        "resampled": resampled_unit(corpus.essays["author"].notna()),
        "chance_macro_f1": chance,
        "checks": checks,
        "near_duplicates": pairs,
        "warnings": warnings,
        "settings": settings.for_the_record(),
    }


def _ungrouped(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> Predictions | None:
    by_text = pd.factorize(corpus.essays["digest"])[0].astype(np.int64)
    if by_text.max() == corpus.groups.max():
        return None
    anonymous = replace(corpus, groups=by_text, fingerprint=fingerprint(corpus.fingerprint, "ungrouped"))
    protocol = new_folds(anonymous, np.arange(len(by_text)), settings.evaluate.folds, settings.seed)
    predictions = cross_validate(settings, cache, runner, anonymous, protocol, calibrated=False)
    # Resampled by author all the same, so that its interval is paired with the reference's.
    return replace(predictions, groups=corpus.groups[protocol.tested])


def _compared(name: str, figures: dict[str, metrics.Figures], chance: float) -> dict[str, Any]:
    score, reference = figures[name].macro_f1, figures["grouped"].macro_f1
    change = score - reference
    if name == "metadata_only":
        flagged = is_notable(score, reference.value, chance)
    elif name == "ungrouped":
        flagged = change.interval[0] > 0
    else:
        flagged = change.interval[1] < 0 and -change.value >= notable_lead(reference.value, chance)
    return {
        **with_interval("macro_f1", score),
        **with_interval("accuracy", figures[name].accuracy),
        **with_interval("change", change),
        "flagged": bool(flagged),
    }


def _pairs(corpus: Corpus, protocol: Protocol) -> list[dict[str, Any]]:
    """Near-duplicates, and whether `evaluate` would put the two of a pair on different sides."""
    fold = np.full(len(corpus.essays), -1)
    for position, split in enumerate(protocol.splits):
        fold[split.test] = position
    pairs = near_duplicates(corpus)
    ids = corpus.essays["id"].to_numpy()
    first, second = pairs["first"].to_numpy(np.int64), pairs["second"].to_numpy(np.int64)
    named = pairs.assign(first=ids[first], second=ids[second], across_folds=fold[first] != fold[second])
    return named.to_dict("records")
