"""What `evaluate` reports: the content of metrics.json and of predictions.csv."""

from typing import Any

import numpy as np
import pandas as pd

from nli_spark.corpus.essays.labels import shown, some_of
from nli_spark.evaluation import metrics
from nli_spark.evaluation.confounds import PromptAlone, is_notable
from nli_spark.evaluation.metrics import Figures, headline, with_interval
from nli_spark.evaluation.predictions import Rows
from nli_spark.evaluation.provenance import library_versions
from nli_spark.evaluation.stored import EVALUATION_FORMAT, resampled_unit
from nli_spark.evaluation.trial import Trial
from nli_spark.model.verdicts import best_first

_LENGTH_BANDS = 5
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9)


def prediction_table(trial: Trial) -> pd.DataFrame:
    """A row for each held-out essay, by id."""
    predictions, essays = trial.predictions, trial.essays
    assert predictions.probabilities is not None
    labels = np.array(trial.labels, dtype=object)
    top = _top_three(trial)
    ranks = ["second", "third"][: top.shape[1] - 1]
    runners_up = {name: labels[top[:, rank]] for rank, name in enumerate(ranks, 1)}
    table = essays[["id", "l1"]].assign(
        predicted=labels[predictions.predicted],
        probability=predictions.probabilities.max(axis=1),
        **runners_up,
        **{name: essays[name] for name in ("fold", "author", "prompt", "proficiency", "words")},
        **{f"p_{label}": predictions.probabilities[:, column] for column, label in enumerate(labels)},
        writer=predictions.groups,
    )
    if trial.baseline:
        table["baseline"] = labels[trial.baseline.predicted]
    return table.sort_values("id", ignore_index=True)


def summarise(trial: Trial) -> dict[str, Any]:
    predictions = trial.predictions
    assert predictions.probabilities is not None
    overall = metrics.figures(predictions, len(trial.labels))
    right, confidence = predictions.truth == predictions.predicted, predictions.probabilities.max(axis=1)
    essays = trial.essays.assign(right=right, confidence=confidence, writer=predictions.groups)
    in_top = (_top_three(trial) == predictions.truth[:, None]).any(axis=1)
    prompt_alone = _prompt_alone(trial.prompt_alone, overall) if trial.prompt_alone else None
    known_l1s = _of_known_l1s(trial) if trial.unknown_l1s else None
    return {
        "format_version": EVALUATION_FORMAT,
        "system": trial.system,
        "model": trial.model,
        "notice": trial.notice,
        "warnings": [*trial.warnings, *_unknown_warning(known_l1s), *_prompt_warning(prompt_alone)],
        "protocol": trial.protocol,
        "essays": len(essays),
        "training_essays": trial.training_essays,
        "left_out": trial.left_out,
        "empty_essays": list(trial.empty_ids),
        "essays_without_author": int(essays["author"].isna().sum()),
        "resampled": resampled_unit(essays["author"].notna()),
        "labels": list(trial.labels),
        **headline(overall),
        "macro_f1_rule": metrics.MACRO_F1_RULE,
        "top_three_accuracy": float(in_top.mean()),
        "majority_accuracy": float(overall.confusion.sum(axis=1).max() / len(essays)),
        **with_interval(
            "calibration_error", metrics.calibration_error(confidence, right, predictions.groups)
        ),
        "baseline": _beside_baseline(trial, overall),
        "prompt_alone": prompt_alone,
        "known_l1s": known_l1s,
        "per_l1": _per_l1(trial.labels, overall),
        "confusion_matrix": overall.confusion.tolist(),
        "confusion_order": [trial.labels[at] for at in metrics.confused_together(overall.confusion)],
        "per_fold": _accuracy_by(essays, "fold", sort=False),
        "per_proficiency": _accuracy_by(essays, "proficiency", sort=True),
        "per_prompt": _per_prompt(essays),
        "by_length": _by_length(essays),
        "calibration_curve": _calibration_curve(essays),
        "by_threshold": _by_threshold(essays),
        "learning_curve": trial.learning_curve,
        "checksums": trial.checksums,
        "versions": library_versions(trial.tagger),
        "settings": trial.settings,
    }


def _top_three(trial: Trial) -> Rows:
    """Of the L1s that the system can answer."""
    assert trial.predictions.probabilities is not None
    known = np.flatnonzero([label not in trial.unknown_l1s for label in trial.labels])
    return known[best_first(trial.predictions.probabilities[:, known])]


def _of_known_l1s(trial: Trial) -> dict[str, Any]:
    """The figures of those test essays whose L1 the model was trained on."""
    is_known = ~trial.essays["l1"].isin(trial.unknown_l1s).to_numpy()
    return {
        "unknown_l1s": list(trial.unknown_l1s),
        "essays_of_unknown_l1s": int((~is_known).sum()),
        "essays": int(is_known.sum()),
        **headline(metrics.figures(trial.predictions.only(is_known), len(trial.labels))),
    }


def _unknown_warning(known: dict[str, Any] | None) -> list[str]:
    if known is None:
        return []
    return [
        f"The model was not trained on the L1 {some_of(map(shown, known['unknown_l1s']))}, so "
        f"{known['essays_of_unknown_l1s']:,} test essays count as mistakes. On the other "
        f"{known['essays']:,}, the accuracy is {100 * known['accuracy']:.1f} "
        f"and the macro-F1 {100 * known['macro_f1']:.1f}."
    ]


def _beside_baseline(trial: Trial, overall: Figures) -> dict[str, Any] | None:
    if trial.baseline is None:
        return None
    figures = metrics.figures(trial.baseline, len(trial.labels))
    gain = with_interval("macro_f1_gain", overall.macro_f1 - figures.macro_f1)
    return {"system": "tfidf", **headline(figures), **gain, "per_l1": _per_l1(trial.labels, figures)}


def _prompt_alone(check: PromptAlone, overall: Figures) -> dict[str, Any]:
    figures = metrics.figures(check.predictions, len(overall.confusion))
    chance = 1 / np.count_nonzero(overall.confusion.sum(axis=1))
    return {
        **headline(figures),
        "chance_macro_f1": float(chance),
        "folds": check.folds,
        "seen_in_training": check.seen_in_training,
        "notable": bool(is_notable(figures.macro_f1, overall.macro_f1.value, chance)),
    }


def _prompt_warning(check: dict[str, Any] | None) -> list[str]:
    """A system that never saw these prompts cannot have learned their L1s."""
    if not check or not check["notable"] or check["seen_in_training"] is False:
        return []
    condition = "So" if check["seen_in_training"] else "If the model was trained on these prompts,"
    return [
        f"The prompt alone, with no text, tells the L1 with a macro-F1 of {100 * check['macro_f1']:.1f}, "
        f"where chance is at most {100 * check['chance_macro_f1']:.1f}. {condition} part of the score may be "
        "topic, which will not hold on new prompts. To measure that, cross-validate with --new-prompts "
        "--set evaluate.scheme=new-folds."
    ]


def _per_l1(labels: tuple[str, ...], figures: Figures) -> dict[str, Any]:
    return {
        label: {
            "essays": int(figures.confusion[at].sum()),
            **with_interval("precision", figures.precision[at]),
            **with_interval("recall", figures.recall[at]),
            **with_interval("f1", figures.f1[at]),
        }
        for at, label in enumerate(labels)
    }


def _accuracy_by(essays: pd.DataFrame, column: str, sort: bool) -> dict[str, Any]:
    parts, names = pd.factorize(essays[column], sort=sort)
    # Essays with no value are part 0. They are resampled with the rest, and not shown.
    estimates = metrics.accuracy_of_parts(parts + 1, essays["right"].to_numpy(), essays["writer"].to_numpy())
    sizes = np.bincount(parts + 1)
    return {
        name: {"essays": int(sizes[part]), **with_interval("accuracy", estimates[part])}
        for part, name in enumerate(names, 1)
    }


def _per_prompt(essays: pd.DataFrame) -> dict[str, Any]:
    """Largest first. The share of a prompt's largest L1 is the accuracy that knowing the prompt gives."""
    prompts = _accuracy_by(essays, "prompt", sort=True)
    counts = essays.groupby(["prompt", "l1"]).size().sort_values(ascending=False, kind="stable")
    for (prompt, l1), count in counts.groupby("prompt").head(1).items():
        prompts[prompt] |= {"largest_l1": l1, "largest_l1_share": count / prompts[prompt]["essays"]}
    return dict(sorted(prompts.items(), key=lambda item: -item[1]["essays"]))


def _by_length(essays: pd.DataFrame) -> list[dict[str, Any]]:
    band = (essays["words"].rank(method="min") - 1) * _LENGTH_BANDS // len(essays)
    bands = essays.groupby(band).agg(
        min_words=("words", "min"),
        max_words=("words", "max"),
        essays=("right", "size"),
        accuracy=("right", "mean"),
    )
    return bands.to_dict("records")


def _calibration_curve(essays: pd.DataFrame) -> list[dict[str, Any]]:
    bins = essays.groupby(metrics.confidence_bins(essays["confidence"].to_numpy())).agg(
        essays=("right", "size"), confidence=("confidence", "mean"), accuracy=("right", "mean")
    )
    return bins.to_dict("records")


def _by_threshold(essays: pd.DataFrame) -> list[dict[str, Any]]:
    answered = {threshold: essays["right"][essays["confidence"] >= threshold] for threshold in _THRESHOLDS}
    return [
        {"threshold": threshold, "answered": len(right) / len(essays), "accuracy": float(right.mean())}
        for threshold, right in answered.items()
        if len(right)
    ]
