"""Systems side by side on the same essays: the content of comparison.json."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nli_spark.corpus.labels import shown
from nli_spark.errors import InputError, ModelError
from nli_spark.evaluation import metrics
from nli_spark.evaluation.metrics import PERMUTATIONS, Figures, Predictions, Rows, holm, permutation_test
from nli_spark.evaluation.summary import EVALUATION_FORMAT, METRICS_FILE, PREDICTIONS_FILE
from nli_spark.storage.exports import as_text
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output

COMPARISON_FORMAT = 1


class StoredEvaluation(NamedTuple):
    folder: Location
    summary: dict[str, Any]
    essays: pd.DataFrame  # predictions.csv as text, by id. Format 1 has no `writer` or `baseline` column.


def open_evaluation(folder: Location) -> StoredEvaluation:
    content = open_output(folder, "evaluation", EVALUATION_FORMAT).folder
    try:
        summary = (content / METRICS_FILE).read_json()
        with (content / PREDICTIONS_FILE).reading() as path:
            essays = pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")
        if "writer" in essays:
            essays["writer"] = essays["writer"].astype(int)
        # The CSV has apostrophes wherever a spreadsheet would take a label for a formula.
        labels = {as_text(label): label for label in summary["labels"]}
        for column in ["l1", "predicted", *essays.columns.intersection(["baseline"])]:
            essays[column] = [labels[label] for label in essays[column]]
    except (ValueError, KeyError) as error:
        raise ModelError(
            f"{folder} is damaged: {METRICS_FILE} or {PREDICTIONS_FILE} is not as it was written. "
            "Copy the folder again, or run evaluate again."
        ) from error
    return StoredEvaluation(folder, summary, essays)


def compare(evaluations: Sequence[StoredEvaluation], *, with_baseline: bool) -> dict[str, Any]:
    """Every pair of the evaluations. The first one's baseline joins them on request."""
    first = evaluations[0]
    for evaluation in evaluations[1:]:
        _require_same_essays(first, evaluation)
    if with_baseline and "baseline" not in first.essays:
        raise InputError(
            f"{first.folder} holds no predictions of a baseline. "
            "Run evaluate --system tfidf on the same essays, and compare with its output."
        )
    labels = pd.Index(sorted({label for each in evaluations for label in each.summary["labels"]}))
    truth = labels.get_indexer(first.essays["l1"])
    writers, unit = _writers(evaluations)
    tested = {labels[at]: int(at) for at in np.unique(truth)}
    names = _short_names(evaluations)
    entrants = [(name, each, "predicted") for name, each in zip(names, evaluations, strict=True)]
    if with_baseline:
        entrants.append((f"{names[0]} (TF-IDF)", first, "baseline"))
    answers, figures, described = {}, {}, []
    for name, evaluation, column in entrants:
        predicted = labels.get_indexer(evaluation.essays[column].reindex(first.essays.index))
        answers[name] = Predictions(truth, predicted, writers)
        figures[name] = metrics.figures(answers[name], len(labels))
        own = {"name": name, "path": evaluation.folder.uri, "protocol": evaluation.summary["protocol"]}
        own["system"] = "tfidf" if column == "baseline" else evaluation.summary["system"]
        described.append(own | figures[name].headline | {"per_l1": _f1_of_each(figures[name], tested)})
    pairs = []
    for one, other in combinations(answers, 2):
        p_values = permutation_test(answers[one], answers[other], len(labels)).tolist()
        differences = _differences(figures[one], figures[other], p_values, tested)
        pairs.append({"first": one, "second": other, **differences})
    for measure in ("accuracy", "macro_f1"):
        _add_corrected([pair[measure] for pair in pairs])
    return {
        "format_version": COMPARISON_FORMAT,
        "notice": next(filter(None, (each.summary["notice"] for each in evaluations)), None),
        "warnings": _warnings(names, evaluations),
        "essays": len(truth),
        "writers": len(np.unique(writers)),
        "resampled": unit,
        "permutations": PERMUTATIONS,
        "macro_f1_rule": metrics.MACRO_F1_RULE,
        "evaluations": described,
        "pairs": pairs,
    }


def _require_same_essays(first: StoredEvaluation, other: StoredEvaluation) -> None:
    start = f"{first.folder} and {other.folder} are not evaluations of the same essays"
    remedy = "Evaluate both on one corpus, with the same `essays` settings and evaluate.scheme."
    ours, theirs = first.essays.index, other.essays.index
    if len(apart := ours.symmetric_difference(theirs)):
        raise InputError(
            f"{start}: {len(ours.difference(theirs)):,} are in the first alone and "
            f"{len(theirs.difference(ours)):,} in the second alone, such as {shown(apart[0])!r}. {remedy}"
        )
    if len(relabelled := ours[first.essays["l1"] != other.essays["l1"].reindex(ours)]):
        raise InputError(
            f"{start}: {len(relabelled):,} differ in their L1, such as {shown(relabelled[0])!r}. {remedy}"
        )


def _writers(evaluations: Sequence[StoredEvaluation]) -> tuple[Rows, str]:
    """Each essay's writer, by the evaluation that knows the most authors."""
    essays = max(
        (each.essays for each in evaluations),
        key=lambda essays: ((essays["author"] != "").sum(), "writer" in essays),
    ).reindex(evaluations[0].essays.index)
    has_author = essays["author"] != ""
    if "writer" in essays:
        writers = essays["writer"].to_numpy(np.int64)
    else:
        authors = ("author " + essays["author"].str.casefold()).where(has_author, "essay " + essays.index)
        writers = pd.factorize(authors)[0]
    return writers, metrics.resampled_unit(has_author)


def _short_names(evaluations: Sequence[StoredEvaluation]) -> list[str]:
    """The shortest ends of the folders' paths that tell them apart."""
    paths = [each.folder.uri.split("/") for each in evaluations]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(path[-length:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    # A folder that is given twice is compared with itself.
    return [f"{path[-1]} {number}" for number, path in enumerate(paths, 1)]


def _f1_of_each(figures: Figures, tested: dict[str, int]) -> dict[str, Any]:
    return {
        label: {"essays": figures.essays[at], **figures.f1[at].named("f1")} for label, at in tested.items()
    }


def _differences(
    one: Figures, other: Figures, p_values: list[float], tested: dict[str, int]
) -> dict[str, Any]:
    """The first's figures less the second's. `p_values` are in the order of `permutation_test`."""
    ours, theirs = ([each.accuracy, each.macro_f1, *each.f1] for each in (one, other))
    accuracy, macro_f1, *of_l1 = (
        {**(first - second).named("difference"), "p_value": p_value}
        for first, second, p_value in zip(ours, theirs, p_values, strict=True)
    )
    per_l1 = {label: of_l1[at] for label, at in tested.items()}
    _add_corrected(list(per_l1.values()))
    return {"accuracy": accuracy, "macro_f1": macro_f1, "per_l1": per_l1}


def _add_corrected(differences: list[dict[str, Any]]) -> None:
    for each, corrected in zip(differences, holm([each["p_value"] for each in differences]), strict=True):
        each["p_value_holm"] = corrected


def _warnings(names: list[str], evaluations: Sequence[StoredEvaluation]) -> list[str]:
    warnings, first = [], evaluations[0].essays
    for name, other in zip(names[1:], evaluations[1:], strict=True):
        essays = other.essays.reindex(first.index)
        if not np.array_equal(pd.factorize(first["fold"])[0], pd.factorize(essays["fold"])[0]):
            warnings.append(
                f"{names[0]} and {name} were held out in different folds, so their training essays differ."
            )
        if changed := (first["words"] != essays["words"]).sum():
            warnings.append(
                f"{changed:,} essays have another number of words in {name} than in {names[0]}. "
                "Check that the ids name the same texts."
            )
    adapted = (name for name, each in zip(names, evaluations, strict=True) if each.summary.get("adapted"))
    return warnings + [f"{name} was adapted to unlabelled texts." for name in adapted]
