"""An evaluation or an audit for people: its page, tables and figures, and the lines on standard output."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from nli_spark.report import plots
from nli_spark.report.rendering import Share, Table, cells, left_out_text, render, save_tables, share_of
from nli_spark.storage.location import Location

REPORT_FILE = "report.html"
_MISTAKES_SHOWN = 10
_MOST_L1S_OF_A_PLOT = 100
_TITLE_OF_CHECK = {
    "grouped": "New folds (the reference)",
    "ungrouped": "Authors split across folds",
    "unseen_prompt": "Unseen prompts",
    "masked": "Names and places masked",
    "metadata_only": "Prompt and proficiency alone",
}
Summary = dict[str, Any]  # the content of metrics.json


def save_report(summary: Summary, predictions: pd.DataFrame, out: Location) -> None:
    confusion = _confusion(summary)
    tables = [*_results(summary), _per_l1(summary), confusion, *_parts(summary), *_record(summary)]
    tables = [table for table in (*tables, *_confidence(summary, predictions)) if table.rows]
    save_tables(tables, out)
    figures = {
        "by_length": partial(plots.length_plot, summary["by_length"]),
        "calibration": partial(plots.calibration_plot, summary["calibration_curve"]),
    }
    if len(confusion.rows) <= _MOST_L1S_OF_A_PLOT:
        counts: Any = [row[1:] for row in confusion.rows]
        figures["confusion_matrix"] = partial(plots.confusion_plot, summary["confusion_order"], counts)
    if curve := summary["learning_curve"]:
        figures["learning_curve"] = partial(plots.learning_curve_plot, curve, summary["system"])
    page = render(
        "evaluation.html",
        summary=summary,
        headline=_headline(summary),
        remarks=list(_remarks(summary)),
        tables={table.name: table for table in tables},
        figures=plots.save_plots(figures, summary["labels"], out),
    )
    (out / REPORT_FILE).write_text(page)


def evaluation_text(summary: Summary) -> str:
    lines = [f"{summary['system']} on {summary['essays']:,} essays, with {summary['protocol']}"]
    lines += [f"Warning: {warning}" for warning in summary["warnings"]]
    for title, share in _headline(summary).items():
        lines.append(f"{title:20}{share.figure:>6}  (95% interval {share.range})")
    lines += ["", _per_l1(summary).as_text(), "", *_remarks(summary)]
    return "\n".join([*lines, summary["notice"]] if summary["notice"] else lines)


def audit_page(audit: dict[str, Any]) -> str:
    return render("audit.html", audit=audit, checks=_checks(audit), findings=_findings(audit))


def audit_text(audit: dict[str, Any]) -> str:
    checks = _checks(audit)
    pairs = f"Pairs of near-duplicates: {len(audit['near_duplicates']):,}"
    return "\n".join([checks.title, checks.as_text(), pairs, "", *audit["warnings"], *_findings(audit)])


def _checks(audit: dict[str, Any]) -> Table:
    rows = []
    for name, found in audit["checks"].items():
        change = share_of(found, "change", signed=True) if found and name != "grouped" else None
        rows.append([_TITLE_OF_CHECK[name], share_of(found, "macro_f1") if found else None, change])
    title = f"Macro-F1 of {audit['system']}, where chance is at most {Share(audit['chance_macro_f1'])}"
    note = f"{_intervals(audit)} The reference has {audit['protocol']}."
    return Table("checks", title, ["Check", "Macro-F1", "Change"], rows, note)


def _findings(audit: dict[str, Any]) -> list[str]:
    """What follows the warnings. A check that could not be made never counts as passed."""
    not_made = audit["not_made"].items()
    lines = [f"Not checked: {_TITLE_OF_CHECK[name].lower()}. {why}" for name, why in not_made]
    if not audit["warnings"]:
        which = "The other checks" if lines else "The checks"
        lines.append(f"{which} found no large part of the score that comes from anything but language.")
    return [*lines, *filter(None, [left_out_text(audit["left_out"]), audit["notice"]])]


def _headline(summary: Summary) -> dict[str, Share]:
    """The main figures by their titles."""
    figures = {"Accuracy": share_of(summary, "accuracy"), "Macro-F1": share_of(summary, "macro_f1")}
    if 0 < summary["writers"] < summary["essays"]:
        figures["Macro-F1 of writers"] = share_of(summary, "writer_macro_f1")
    if summary["unadapted"]:
        figures["Macro-F1 unadapted"] = share_of(summary["unadapted"], "macro_f1")
    if summary["baseline"]:
        figures["Macro-F1 of TF-IDF"] = share_of(summary["baseline"], "macro_f1")
        figures["Gain over TF-IDF"] = share_of(summary["baseline"], "macro_f1_gain")
    return figures | {"Calibration error": share_of(summary, "calibration_error")}


def _remarks(summary: Summary) -> Iterator[str]:
    """What the figures cover, and what they do not."""
    if summary["left_out"]:
        yield left_out_text(summary["left_out"])
    if summary["adapted"]:
        yield (
            f"For {summary['adapted_essays']:,} of the {summary['essays']:,} essays, the system was adapted "
            "to unlabelled texts, so their answers depend on those texts too."
        )
    elif summary["unadapted"]:
        yield "The system was not adapted, because a trial on the training essays showed no gain."
    if untested := [label for label, found in summary["per_l1"].items() if not found["essays"]]:
        yield f"No held-out essay has the L1 {', '.join(untested)}. {summary['macro_f1_rule']}"
    if without := summary["essays_without_author"]:
        which = "The essays have" if without == summary["essays"] else f"{without:,} held-out essays have"
        yield (
            f"{which} no author, so each counts as another person's. If people wrote several, "
            "add an `author` column: without it the score may be too high, and the intervals too narrow."
        )
    if check := summary["prompt_alone"]:
        yield (
            f"The prompt alone gives a macro-F1 of {share_of(check, 'macro_f1')} on {check['folds']}, "
            f"where chance is at most {Share(check['chance_macro_f1'])}."
        )
        if check["seen_in_training"] is False:
            yield "The system was trained on other prompts, so it cannot have learned that."
    elif summary["per_prompt"]:
        yield "The essays have one prompt, so the prompt alone tells nothing of the L1."


def _intervals(summary: Summary) -> str:
    return f"Per cent, with 95% intervals from resampling {summary['resampled']}."


def _results(summary: Summary) -> Iterator[Table]:
    system = summary["system"]
    both = ("accuracy", "macro_f1")
    rows = [[system, *cells(summary, *both)]]
    if summary["writers"]:
        rows.append([f"{system}, for each writer", *cells(summary, "writer_accuracy", "writer_macro_f1")])
    if summary["unadapted"]:
        rows.append([f"{system}, unadapted", *cells(summary["unadapted"], *both)])
    if baseline := summary["baseline"]:
        rows.append(["TF-IDF", *cells(baseline, *both)])
        rows.append(["gain over TF-IDF", None, share_of(baseline, "macro_f1_gain", signed=True)])
    if summary["prompt_alone"]:
        rows.append(["prompt alone", *cells(summary["prompt_alone"], *both)])
    rows.append(["largest L1", Share(summary["majority_accuracy"]), None])
    note = f"{_intervals(summary)} {summary['macro_f1_rule']}"
    yield Table("results", "Results", ["System", "Accuracy", "Macro-F1"], rows, note)

    rows = [["held out", summary["essays"]], ["trained on", summary["training_essays"]]]
    rows += [[f"left out because {reason}", count] for reason, count in summary["left_out"].items()]
    note = "An essay is held out in one fold and trained on in the others."
    yield Table("essays", "The essays", ["Use", "Essays"], rows, note if len(summary["per_fold"]) > 1 else "")

    columns = {"Macro-F1": "macro_f1"} | ({"Macro-F1 of TF-IDF": "baseline_macro_f1"} if baseline else {})
    rows = [cells(point, "training_essays", *columns.values()) for point in summary["learning_curve"] or []]
    note = "The held-out essays stay the same."
    yield Table("learning_curve", "Learning curve", ["Training essays", *columns], rows, note)


def _per_l1(summary: Summary) -> Table:
    headings = ["L1", "Essays", "Precision", "Recall", "F1"]
    rows = [[l1, *cells(own, "essays", "precision", "recall", "f1")] for l1, own in summary["per_l1"].items()]
    if summary["baseline"]:
        headings.append("F1 of TF-IDF")
        for row in rows:
            row += cells(summary["baseline"]["per_l1"][row[0]], "f1")
    return Table("per_l1", "Each L1", headings, rows, _intervals(summary))


def _confusion(summary: Summary) -> Table:
    labels, order = summary["labels"], summary["confusion_order"]
    counts = pd.DataFrame(summary["confusion_matrix"], labels, labels)
    rows = list(counts.loc[order, order].itertuples(name=None))
    note = "Rows are true L1s, and columns are predictions. L1s that are taken for each other are neighbours."
    return Table("confusion_matrix", "Confusion matrix", ["True L1", *order], rows, note, is_matrix=True)


def _parts(summary: Summary) -> Iterator[Table]:
    keys = ("essays", "accuracy")
    for part in "fold", "proficiency":
        rows = [[name, *cells(own, *keys)] for name, own in summary[f"per_{part}"].items()]
        yield Table(f"per_{part}", f"Each {part}", [part.capitalize(), "Essays", "Accuracy"], rows)

    prompts = summary["per_prompt"]
    rows = [[name, *cells(own, *keys, "largest_l1", "largest_l1_share")] for name, own in prompts.items()]
    note = "Where the accuracy is no higher than the largest L1's share, knowing the prompt would do as well."
    headings = ["Prompt", "Essays", "Accuracy", "Largest L1", "Its share"]
    yield Table("per_prompt", "Each prompt", headings, rows, note)

    rows = [
        [f"{band['min_words']} to {band['max_words']}", *cells(band, *keys)] for band in summary["by_length"]
    ]
    yield Table("by_length", "Accuracy by text length", ["Words", "Essays", "Accuracy"], rows)


def _confidence(summary: Summary, predictions: pd.DataFrame) -> Iterator[Table]:
    rows = [cells(row, "confidence", "essays", "accuracy") for row in summary["calibration_curve"]]
    note = f"The calibration error is {share_of(summary, 'calibration_error')}."
    yield Table("calibration", "Calibration", ["Mean probability", "Essays", "Accuracy"], rows, note)

    rows = [[row["threshold"], *cells(row, "answered", "accuracy")] for row in summary["by_threshold"]]
    note = "What predict --threshold would cost and gain."
    yield Table("by_threshold", "Choosing a threshold", ["Threshold", "Answered", "Accuracy"], rows, note)

    mistakes = predictions.query("l1 != predicted").nlargest(_MISTAKES_SHOWN, "probability")
    rows = [cells(row, "id", "l1", "predicted", "probability") for row in mistakes.to_dict("records")]
    note = "A wrong label in the corpus often shows here."
    headings = ["Essay", "L1", "Predicted", "Probability"]
    yield Table("mistakes", "The most confident mistakes", headings, rows, note)


def _record(summary: Summary) -> Iterator[Table]:
    rows = [
        [f"--{flag}", what, corpus[key]]
        for flag, corpus in summary["checksums"].items()
        for key, what in {"file_sha256": "the file", "essays_sha256": "the essays as read"}.items()
        if corpus[key]
    ]
    yield Table("checksums", "Checksums", ["Corpus", "Of", "SHA-256"], rows)
    yield Table("versions", "Versions", ["Library", "Version"], list(summary["versions"].items()))
    settings = pd.json_normalize(summary["settings"]).to_dict("records")[0]
    rows = [
        [key, json.dumps(value, ensure_ascii=False)] for key, value in settings.items() if value is not None
    ]
    yield Table("settings", "Settings", ["Setting", "Value"], rows)
