"""What `evaluate` reports of a trial: the content of metrics.json and of predictions.csv."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from nli_spark import __version__
from nli_spark.annotate.annotator import Annotator
from nli_spark.corpus.labels import shown, some_of
from nli_spark.model import metrics
from nli_spark.model.metrics import Figures, figures, reported

EVALUATION_FORMAT = 3
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
_LENGTH_BANDS = 5
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9)
_LIBRARIES = "numpy scipy scikit-learn pandas pyarrow numba matplotlib kenlm pyspark spacy"
_NOT_REPORTED = ("known_l1s", "answers", "saw_prompts", "annotator")
_OF_A_GROUP = {"essays": ("right", "size"), "accuracy": ("right", "mean")}


@dataclass
class Trial:
    """What was tested, on what, and how. All but _NOT_REPORTED goes into metrics.json as it is."""

    system: str
    protocol: str
    known_l1s: tuple[str, ...]  # those that the system can answer
    answers: pd.DataFrame  # as `cross_validate` gives them, with those of `prompt_alone` and any `baseline`
    saw_prompts: bool | None  # whether the system learned from the held-out essays' prompts, if that is known
    training_essays: int
    left_out: dict[str, int]  # by reason
    empty_essays: list[str]  # their ids
    notice: str | None
    warnings: list[str]
    checksums: dict[str, Any]  # of each corpus, by its flag
    settings: dict[str, Any]
    annotator: Annotator
    learning_curve: list[dict[str, Any]] | None = None
    model: str | None = None  # the fingerprint of the model, unless each fold had its own

    @property
    def labels(self) -> list[str]:
        return sorted({*self.known_l1s, *self.answers["l1"]})


def prediction_table(trial: Trial) -> pd.DataFrame:
    """A row for each held-out essay, by id. An L1 that the system does not know has the probability 0."""
    answers = trial.answers
    columns = ["id", "l1", "predicted", "probability", *answers.filter(["second", "third"])]
    columns += ["fold", "author", "prompt", "proficiency", "words", *(f"p_{l1}" for l1 in trial.labels)]
    columns += answers.filter(["writer", "baseline", "writer_predicted", "unadapted"]).columns.tolist()
    if answers["author"].isna().all():
        columns.remove("writer_predicted")
    return answers.reindex(columns=columns, fill_value=0.0).sort_values("id", ignore_index=True)


def summarise(trial: Trial) -> dict[str, Any]:
    answers = trial.answers.assign(right=trial.answers["predicted"] == trial.answers["l1"])
    labels = trial.labels
    overall = figures(answers)
    confusion = answers.value_counts(["l1", "predicted"]).unstack(fill_value=0)
    confusion = confusion.reindex(labels, columns=labels, fill_value=0).to_numpy()
    in_top_three = answers.filter(["predicted", "second", "third"]).eq(answers["l1"], axis=0).any(axis=1)
    adapted_essays = int(answers["is_adapted"].sum()) if "is_adapted" in answers else 0
    bins = answers.groupby(metrics.confidence_bins(answers))
    known_l1s = _of_known_l1s(trial)
    prompt_alone = _prompt_alone(trial, overall)
    return {
        "format_version": EVALUATION_FORMAT,
        **{name: value for name, value in vars(trial).items() if name not in _NOT_REPORTED},
        "warnings": [*trial.warnings, *_warnings(known_l1s, prompt_alone)],
        "essays": len(answers),
        "essays_without_author": int(answers["author"].isna().sum()),
        "resampled": metrics.resampled_unit(answers["author"].notna()),
        "labels": labels,
        **overall.headline,
        "macro_f1_rule": metrics.MACRO_F1_RULE,
        **_of_writers(answers),
        "top_three_accuracy": in_top_three.mean(),
        "majority_accuracy": answers["l1"].value_counts(normalize=True).max(),
        **reported(calibration_error=metrics.calibration_error(answers)),
        "adapted": adapted_essays > 0,
        "adapted_essays": adapted_essays,
        "unadapted": _beside(trial, overall, trial.system, "unadapted"),
        "baseline": _beside(trial, overall, "tfidf", "baseline"),
        "prompt_alone": prompt_alone,
        "known_l1s": known_l1s,
        "per_l1": _per_l1(trial, overall),
        "confusion_matrix": confusion.tolist(),
        "confusion_order": [labels[at] for at in confused_together(confusion)],
        "per_fold": _accuracy_by(answers, "fold"),
        "per_proficiency": dict(sorted(_accuracy_by(answers, "proficiency").items())),
        "per_prompt": _per_prompt(answers),
        "by_length": _by_length(answers),
        "calibration_curve": bins.agg(confidence=("probability", "mean"), **_OF_A_GROUP).to_dict("records"),
        "by_threshold": list(_by_threshold(answers)),
        "versions": _versions(trial.annotator),
    }


def confused_together(confusion: np.ndarray) -> np.ndarray:
    """An order of the L1s in which those that are taken for each other are neighbours."""
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    distances = 2 - (shares + shares.T)[np.triu_indices(len(shares), k=1)]
    return leaves_list(linkage(distances, method="average", optimal_ordering=True))


def _of_writers(answers: pd.DataFrame) -> dict[str, Any]:
    """The figures with one answer for each known author. One who is held out in two folds counts twice."""
    writers = answers.dropna(subset="author").drop_duplicates(["author", "l1", "fold"])
    if writers.empty:
        return {"writers": 0, "writer_accuracy": None, "writer_macro_f1": None}
    found = figures(writers, "writer_predicted")
    return {"writers": len(writers)} | {f"writer_{name}": value for name, value in found.headline.items()}


def _of_known_l1s(trial: Trial) -> dict[str, Any] | None:
    """The figures of those test essays whose L1 the model was trained on, if there are others."""
    is_known = trial.answers["l1"].isin(trial.known_l1s)
    if is_known.all():
        return None
    return {
        "unknown_l1s": sorted(trial.answers["l1"][~is_known].unique()),
        "essays_of_unknown_l1s": int((~is_known).sum()),
        "essays": int(is_known.sum()),
        **figures(trial.answers[is_known]).headline,
    }


def _beside(trial: Trial, overall: Figures, system: str, column: str) -> dict[str, Any] | None:
    """Another system's figures on the same essays, and the evaluated system's gain over it."""
    if column not in trial.answers:
        return None
    found = figures(trial.answers, column)
    gain = reported(macro_f1_gain=overall.macro_f1 - found.macro_f1)
    return {"system": system, **found.headline, **gain, "per_l1": _per_l1(trial, found)}


def _prompt_alone(trial: Trial, overall: Figures) -> dict[str, Any] | None:
    if trial.answers["prompt_alone"].isna().all():
        return None
    found = figures(trial.answers, "prompt_alone")
    chance = 1 / trial.answers["l1"].nunique()
    has_same_folds = trial.saw_prompts and not trial.model
    return {
        **found.headline,
        "chance_macro_f1": chance,
        "folds": "the same folds" if has_same_folds else "new folds of the held-out essays",
        "seen_in_training": trial.saw_prompts,
        "notable": metrics.is_notable(found.macro_f1 - chance, overall.macro_f1[0], chance),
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


def _per_l1(trial: Trial, found: Figures) -> dict[str, Any]:
    """An L1 with no held-out essay has null figures."""
    sizes = trial.answers["l1"].value_counts().to_dict()
    return {
        l1: {"essays": sizes.get(l1, 0)}
        | reported(precision=found.precision.get(l1), recall=found.recall.get(l1), f1=found.f1.get(l1))
        for l1 in trial.labels
    }


def _accuracy_by(answers: pd.DataFrame, column: str) -> dict[str, Any]:
    sizes = answers[column].value_counts().to_dict()
    estimates = metrics.accuracy_by(answers, column)
    return {name: {"essays": sizes[name], **reported(accuracy=own)} for name, own in estimates.items()}


def _per_prompt(answers: pd.DataFrame) -> dict[str, Any]:
    """Largest first. The share of a prompt's largest L1 is the accuracy that knowing the prompt gives."""
    prompts = _accuracy_by(answers, "prompt")
    counts = answers.groupby(["prompt", "l1"]).size().sort_values(ascending=False, kind="stable")
    for (prompt, l1), count in counts.groupby("prompt").head(1).items():
        prompts[prompt] |= {"largest_l1": l1, "largest_l1_share": count / prompts[prompt]["essays"]}
    return dict(sorted(prompts.items(), key=lambda item: (-item[1]["essays"], item[0])))


def _by_length(answers: pd.DataFrame) -> list[dict[str, Any]]:
    bands = answers.groupby((answers["words"].rank(method="min") - 1) * _LENGTH_BANDS // len(answers))
    return bands.agg(min_words=("words", "min"), max_words=("words", "max"), **_OF_A_GROUP).to_dict("records")


def _by_threshold(answers: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for threshold in _THRESHOLDS:
        if len(right := answers["right"][answers["probability"] >= threshold]):
            yield {"threshold": threshold, "answered": len(right) / len(answers), "accuracy": right.mean()}


def _versions(annotator: Annotator) -> dict[str, str]:
    versions = {"nli-spark": __version__, "python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    # That of the jar which made the tagger. The Python package may be another.
    return versions | ({"spark-nlp": annotator.tagger.version} if annotator.tagger else {})
