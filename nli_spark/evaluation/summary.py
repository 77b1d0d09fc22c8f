"""What `evaluate` reports: the content of metrics.json and of predictions.csv."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.metrics import confusion_matrix

from nli_spark import __version__
from nli_spark.corpus.labels import shown, some_of
from nli_spark.evaluation import metrics
from nli_spark.evaluation.cross_validation import PromptAlone, Trial
from nli_spark.evaluation.metrics import Figures, Rows, is_notable
from nli_spark.model.verdicts import best_first

EVALUATION_FORMAT = 3
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
_LENGTH_BANDS = 5
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9)
_LIBRARIES = "numpy scipy scikit-learn pandas pyarrow numba matplotlib kenlm pyspark spacy"


def prediction_table(trial: Trial) -> pd.DataFrame:
    """A row for each held-out essay, by id."""
    predictions, labels = trial.predictions, np.array(trial.labels, dtype=object)
    assert predictions.probabilities is not None
    columns = {
        **trial.essays[["id", "l1"]],
        "predicted": labels[predictions.predicted],
        "probability": predictions.probabilities.max(axis=1),
        **dict(zip(("second", "third"), labels[_top_three(trial).T[1:]], strict=False)),
        **trial.essays[["fold", "author", "prompt", "proficiency", "words"]],
        **{f"p_{label}": predictions.probabilities[:, column] for column, label in enumerate(labels)},
        "writer": predictions.groups,
    }
    other_answers = {
        "baseline": predictions.baseline,
        "writer_predicted": predictions.of_writer if trial.essays["author"].notna().any() else None,
        "unadapted": predictions.unadapted,
    }
    columns |= {name: labels[answers] for name, answers in other_answers.items() if answers is not None}
    return pd.DataFrame(columns).sort_values("id", ignore_index=True)


def summarise(trial: Trial) -> dict[str, Any]:
    predictions = trial.predictions
    assert predictions.probabilities is not None
    overall = metrics.figures(predictions, len(trial.labels))
    confusion = confusion_matrix(predictions.truth, predictions.predicted, labels=range(len(trial.labels)))
    right, confidence = predictions.truth == predictions.predicted, predictions.probabilities.max(axis=1)
    essays = trial.essays.assign(right=right, confidence=confidence, writer=predictions.groups)
    prompt_alone = _prompt_alone(trial.prompt_alone, overall) if trial.prompt_alone else None
    known_l1s = _of_known_l1s(trial) if trial.unknown_l1s else None
    adapted_essays = 0 if predictions.is_adapted is None else int(predictions.is_adapted.sum())
    return {
        "format_version": EVALUATION_FORMAT,
        "system": trial.system,
        "model": trial.model,
        "notice": trial.notice,
        "warnings": [*trial.warnings, *_warnings(known_l1s, prompt_alone)],
        "protocol": trial.protocol,
        "essays": len(essays),
        "training_essays": trial.training_essays,
        "left_out": trial.left_out,
        "empty_essays": list(trial.empty_ids),
        "essays_without_author": int(essays["author"].isna().sum()),
        "resampled": metrics.resampled_unit(essays["author"].notna()),
        "labels": list(trial.labels),
        **overall.headline,
        "macro_f1_rule": metrics.MACRO_F1_RULE,
        **_of_writers(trial),
        "top_three_accuracy": float((_top_three(trial) == predictions.truth[:, None]).any(axis=1).mean()),
        "majority_accuracy": max(overall.essays) / len(essays),
        **metrics.calibration_error(confidence, right, predictions.groups).named("calibration_error"),
        "adapted": adapted_essays > 0,
        "adapted_essays": adapted_essays,
        "unadapted": _beside(trial, overall, trial.system, predictions.unadapted),
        "baseline": _beside(trial, overall, "tfidf", predictions.baseline),
        "prompt_alone": prompt_alone,
        "known_l1s": known_l1s,
        "per_l1": _per_l1(trial.labels, overall),
        "confusion_matrix": confusion.tolist(),
        "confusion_order": [trial.labels[at] for at in confused_together(confusion)],
        "per_fold": _accuracy_by(essays, "fold", sort=False),
        "per_proficiency": _accuracy_by(essays, "proficiency", sort=True),
        "per_prompt": _per_prompt(essays),
        "by_length": _by_length(essays),
        "calibration_curve": _calibration_curve(essays),
        "by_threshold": _by_threshold(essays),
        "learning_curve": trial.learning_curve,
        "checksums": trial.checksums,
        "versions": _versions(trial),
        "settings": trial.settings,
    }


def confused_together(confusion: Rows) -> Rows:
    """An order of the L1s in which those that are taken for each other are neighbours."""
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    distances = 2 - (shares + shares.T)[np.triu_indices(len(shares), k=1)]
    return leaves_list(linkage(distances, method="average", optimal_ordering=True))


def _top_three(trial: Trial) -> Rows:
    """Of the L1s that the system can answer."""
    assert trial.predictions.probabilities is not None
    known = np.flatnonzero([label not in trial.unknown_l1s for label in trial.labels])
    return known[best_first(trial.predictions.probabilities[:, known])]


def _of_writers(trial: Trial) -> dict[str, Any]:
    """The figures with one answer for each known author. One who is held out in two folds counts twice."""
    essays, predictions = trial.essays, trial.predictions
    is_first = (essays["author"].notna() & ~essays.duplicated(["author", "l1", "fold"])).to_numpy()
    if predictions.of_writer is None or not is_first.any():
        return {"writers": 0, "writer_accuracy": None, "writer_macro_f1": None}
    found = metrics.figures(predictions.answered(predictions.of_writer).only(is_first), len(trial.labels))
    return {"writers": int(is_first.sum()), **{f"writer_{key}": each for key, each in found.headline.items()}}


def _of_known_l1s(trial: Trial) -> dict[str, Any]:
    """The figures of those test essays whose L1 the model was trained on."""
    is_known = ~trial.essays["l1"].isin(trial.unknown_l1s).to_numpy()
    return {
        "unknown_l1s": list(trial.unknown_l1s),
        "essays_of_unknown_l1s": int((~is_known).sum()),
        "essays": int(is_known.sum()),
        **metrics.figures(trial.predictions.only(is_known), len(trial.labels)).headline,
    }


def _beside(trial: Trial, overall: Figures, system: str, predicted: Rows | None) -> dict[str, Any] | None:
    """Another system's figures on the same essays, and the evaluated system's gain over it."""
    if predicted is None:
        return None
    figures = metrics.figures(trial.predictions.answered(predicted), len(trial.labels))
    gain = (overall.macro_f1 - figures.macro_f1).named("macro_f1_gain")
    return {"system": system, **figures.headline, **gain, "per_l1": _per_l1(trial.labels, figures)}


def _prompt_alone(check: PromptAlone, overall: Figures) -> dict[str, Any]:
    figures = metrics.figures(check.predictions, len(overall.essays))
    chance = float(1 / np.count_nonzero(overall.essays))
    return {
        **figures.headline,
        "chance_macro_f1": chance,
        "folds": check.folds,
        "seen_in_training": check.seen_in_training,
        "notable": bool(is_notable(figures.macro_f1, overall.macro_f1.value, chance)),
    }


def _warnings(known: dict[str, Any] | None, prompt: dict[str, Any] | None) -> Iterator[str]:
    if known:
        yield (
            f"The model was not trained on the L1 {some_of(map(shown, known['unknown_l1s']))}, so "
            f"{known['essays_of_unknown_l1s']:,} test essays count as mistakes. On the other "
            f"{known['essays']:,}, the macro-F1 is {100 * known['macro_f1']:.1f}."
        )
    # A system that never saw these prompts cannot have learned their L1s.
    if prompt and prompt["notable"] and prompt["seen_in_training"] is not False:
        condition = "So" if prompt["seen_in_training"] else "If the model was trained on these prompts,"
        yield (
            f"The prompt alone, with no text, gives a macro-F1 of {100 * prompt['macro_f1']:.1f}, "
            f"where chance is at most {100 * prompt['chance_macro_f1']:.1f}. {condition} part of the score "
            "may come from topic. To see what to expect on other prompts, cross-validate with --new-prompts "
            "--set evaluate.scheme=new-folds."
        )


def _per_l1(labels: tuple[str, ...], figures: Figures) -> dict[str, Any]:
    return {
        label: {
            "essays": figures.essays[at],
            **figures.precision[at].named("precision"),
            **figures.recall[at].named("recall"),
            **figures.f1[at].named("f1"),
        }
        for at, label in enumerate(labels)
    }


def _versions(trial: Trial) -> dict[str, str]:
    versions = {"nli-spark": __version__, "python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    # That of the jar which made the tagger. The Python package may be another.
    return versions | ({"spark-nlp": trial.annotator.tagger.version} if trial.annotator.tagger else {})


def _accuracy_by(essays: pd.DataFrame, column: str, sort: bool) -> dict[str, Any]:
    parts, names = pd.factorize(essays[column], sort=sort)
    # Essays with no value are part 0. They are resampled with the rest, and not shown.
    estimates = metrics.accuracy_of_parts(parts + 1, essays["right"].to_numpy(), essays["writer"].to_numpy())
    sizes = np.bincount(parts + 1)
    return {
        name: {"essays": int(sizes[part]), **estimates[part].named("accuracy")}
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
