"""Systems side by side on the same essays: the content of comparison.json."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from nli_spark.corpus.labels import shown
from nli_spark.errors import InputError, ModelError
from nli_spark.evaluation.summary import EVALUATION_FORMAT, METRICS_FILE, PREDICTIONS_FILE
from nli_spark.model import metrics
from nli_spark.storage.exports import as_text
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output

COMPARISON_FORMAT = 1


class _Evaluation(NamedTuple):
    name: str
    folder: Location
    summary: dict[str, Any]
    answers: pd.DataFrame  # predictions.csv as text, by id and in its order. Format 1 has no `baseline`.


def compare(folders: Sequence[Location], *, with_baseline: bool) -> dict[str, Any]:
    """Every pair of the evaluations. The first one's baseline joins them on request."""
    evaluations = list(map(_opened, _short_names(folders), folders))
    warnings = [warning for other in evaluations[1:] for warning in _differences(evaluations[0], other)]
    adapted = [each.name for each in evaluations if each.summary.get("adapted")]
    warnings += [f"{name} was adapted to unlabelled texts." for name in adapted]
    essays = max(evaluations, key=_knowledge_of_writers).answers
    if with_baseline:
        evaluations.append(_baseline_of(evaluations[0]))
    answers = {each.name: essays.assign(predicted=each.answers["predicted"]) for each in evaluations}
    pairs = [_pair(answers, one, other) for one, other in combinations(answers, 2)]
    for measure in ("accuracy", "macro_f1"):
        _add_corrected([pair[measure] for pair in pairs])
    return {
        "format_version": COMPARISON_FORMAT,
        "notice": next(filter(None, (each.summary["notice"] for each in evaluations)), None),
        "warnings": warnings,
        "essays": len(essays),
        "writers": essays["writer"].nunique(),
        "resampled": metrics.resampled_unit(essays["author"] != ""),
        "permutations": metrics.PERMUTATIONS,
        "macro_f1_rule": metrics.MACRO_F1_RULE,
        "evaluations": [_described(each, answers[each.name]) for each in evaluations],
        "pairs": pairs,
    }


def _short_names(folders: Sequence[Location]) -> list[str]:
    """The shortest ends of the folders' paths that tell them apart."""
    paths = [folder.uri.split("/") for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(path[-length:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    # A folder that is given twice is compared with itself.
    return [f"{path[-1]} {number}" for number, path in enumerate(paths, 1)]


def _opened(name: str, folder: Location) -> _Evaluation:
    content = open_output(folder, "evaluation", EVALUATION_FORMAT).folder
    try:
        summary = (content / METRICS_FILE).read_json()
        with (content / PREDICTIONS_FILE).reading() as path:
            answers = pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")
        if "writer" not in answers:
            authors = ("author " + answers["author"].str.casefold()).where(answers["author"] != "")
            answers["writer"] = pd.factorize(authors.fillna("essay " + answers.index.to_series()))[0]
        answers["writer"] = answers["writer"].astype(int)
        # The CSV has apostrophes wherever a spreadsheet would take a label for a formula.
        labels = {as_text(label): label for label in summary["labels"]}
        for column in ["l1", "predicted", *answers.filter(["baseline"])]:
            answers[column] = [labels[label] for label in answers[column]]
    except (ValueError, KeyError) as error:
        raise ModelError(
            f"{folder} is damaged: {METRICS_FILE} or {PREDICTIONS_FILE} is not as it was written. "
            "Copy the folder again, or run evaluate again."
        ) from error
    return _Evaluation(name, folder, summary, answers.sort_index())


def _differences(first: _Evaluation, other: _Evaluation) -> Iterator[str]:
    """Warnings of what makes two evaluations less alike. They must be of the same essays."""
    ours, theirs = first.answers, other.answers
    if (differs := ours["l1"].ne(theirs["l1"])).any():
        raise InputError(
            f"{first.folder} has {len(ours):,} essays and {other.folder} has {len(theirs):,}. Of those, "
            f"{differs.sum():,} are in one alone or differ in their L1, such as {shown(differs.idxmax())!r}. "
            "Evaluate both on one corpus, with the same `essays` settings and evaluate.scheme."
        )
    if (pd.factorize(ours["fold"])[0] != pd.factorize(theirs["fold"])[0]).any():
        both = f"{first.name} and {other.name}"
        yield f"{both} were held out in different folds, so their training essays differ."
    if changed := (ours["words"] != theirs["words"]).sum():
        yield (
            f"{changed:,} essays have another number of words in {other.name} than in {first.name}. "
            "Check that the ids name the same texts."
        )


def _knowledge_of_writers(evaluation: _Evaluation) -> tuple[int, bool]:
    """How many essays have an author, and whether `evaluate` itself numbered the writers."""
    return (evaluation.answers["author"] != "").sum(), evaluation.summary["format_version"] > 1


def _baseline_of(evaluation: _Evaluation) -> _Evaluation:
    name, folder, summary, answers = evaluation
    if "baseline" not in answers:
        raise InputError(
            f"{folder} holds no predictions of a baseline. "
            "Run evaluate --system tfidf on the same essays, and compare with its output."
        )
    answers = answers.assign(predicted=answers["baseline"])
    return _Evaluation(f"{name} (TF-IDF)", folder, summary | {"system": "tfidf"}, answers)


def _described(evaluation: _Evaluation, answers: pd.DataFrame) -> dict[str, Any]:
    found = metrics.figures(answers)
    sizes = answers["l1"].value_counts().to_dict()
    return {
        "name": evaluation.name,
        "path": evaluation.folder.uri,
        **{key: evaluation.summary[key] for key in ("protocol", "system")},
        **found.headline,
        "per_l1": {l1: {"essays": sizes[l1], **metrics.reported(f1=f1)} for l1, f1 in found.f1.items()},
    }


def _pair(answers: dict[str, pd.DataFrame], first: str, second: str) -> dict[str, Any]:
    accuracy, macro_f1, *of_l1s = metrics.paired_tests(answers[first], answers[second])
    _add_corrected(of_l1s)
    per_l1 = dict(zip(metrics.tested_l1s(answers[first]), of_l1s, strict=True))
    return {"first": first, "second": second, "accuracy": accuracy, "macro_f1": macro_f1, "per_l1": per_l1}


def _add_corrected(tests: list[dict[str, Any]]) -> None:
    for test, corrected in zip(tests, metrics.holm([test["p_value"] for test in tests]), strict=True):
        test["p_value_holm"] = corrected
