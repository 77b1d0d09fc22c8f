"""The pages of `explain`: what each L1 overuses and underuses, and the shaded essays."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.explain.counts import Summary
from nli_spark.explain.evidence import Explanation
from nli_spark.explain.lists import FIRM_KEYNESS, LEAST_KEYNESS, Comparison
from nli_spark.explain.patterns import COMMONEST
from nli_spark.features.terms import WORDS
from nli_spark.model.model import Model
from nli_spark.report.rendering import render
from nli_spark.storage.exports import write_csv
from nli_spark.storage.location import Location

MODEL_PAGE = "model.html"
CONTRAST_PAGE = "contrast.html"
ESSAY_LIST = "essays.html"
_CSV_OF_PAGE = {MODEL_PAGE: "usage.csv", CONTRAST_PAGE: "contrast.csv"}
_COLUMNS = (
    "l1 reference direction ngram keyness uses writers words reference_uses reference_words "
    "reference_writers ratio kind prompts"
)
_STRONGEST_WORDS = 10
_SHADES = 6


def save_lists(
    page: str, model: Model, summary: Summary, lists: list[Comparison], pages: list[str], out: Location
) -> None:
    """One of the `pages`, which link to each other, and its CSV."""
    html = render(
        "explain_model.html",
        model=model,
        summary=summary,
        sections=[list(same) for _, same in groupby(lists, lambda each: (each.l1, each.against))],
        by_kind=_by_kind,
        is_contrast=page == CONTRAST_PAGE,
        examples=model.settings.explain.examples,
        links=[link for link in pages if link != page],
        table=_CSV_OF_PAGE[page],
        least_keyness=LEAST_KEYNESS,
        firm_keyness=FIRM_KEYNESS,
        commonest=COMMONEST,
    )
    (out / page).write_text(html)
    write_csv(map(_whole_list, lists), out / _CSV_OF_PAGE[page])


def save_essays(model: Model, explanations: Iterable[Explanation], out: Location) -> None:
    """A page for each essay, and one that lists them."""
    pages = []
    for number, essay in enumerate(explanations, start=1):
        # An id may hold anything, so the number makes the name unique and the id only helps to find it.
        name = "-".join([f"{number:04}", *re.findall(r"[A-Za-z0-9]+", essay.answer["id"][:60])])
        file = f"essays/{name}.html"
        (out / file).write_text(_essay_page(model, essay))
        pages.append((file, essay))
    (out / ESSAY_LIST).write_text(render("explain_essays.html", model=model, pages=pages))


def _whole_list(comparison: Comparison) -> pd.DataFrame:
    table = comparison.entries.sort_values("direction", kind="stable").assign(
        l1=comparison.l1,
        reference=comparison.against or comparison.reference,
        words=comparison.own.words,
        reference_words=comparison.other.words,
        prompts=comparison.prompts,
    )
    return table.round({"ratio": 4}).astype({"reference_writers": "Int64"})[_COLUMNS.split()]


def _by_kind(entries: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """For each kind and direction that has entries: those that are shown, and how many there are."""
    found: dict[str, list[dict[str, Any]]] = {}
    for (kind, direction), whole in entries.groupby(["kind", "direction"]):
        shown = whole[whole["is_shown"]].astype(object)
        shown["examples"] = shown["examples"].map(list, na_action="ignore")
        rows = shown.where(shown.notna(), None).to_dict("records")
        found.setdefault(kind, []).append({"direction": direction, "rows": rows, "total": len(whole)})
    return found


def _essay_page(model: Model, essay: Explanation) -> str:
    text = essay.answer["text"]
    found = WORDS.occurrences(text)
    # A word's `space` is what stands between it and the word before.
    spans = zip([0, *found.ends], found.starts, found.ends, strict=False)
    pieces = [(text[reached:start], text[start:end]) for reached, start, end in spans]
    words = pd.DataFrame(pieces, columns=["space", "text"])
    words["evidence"] = np.array(essay.words, float)
    words["shade"] = (_SHADES * words["evidence"] / (words["evidence"].abs().max() or 1)).round().astype(int)
    totals = words.groupby(words["text"].map(str.lower))["evidence"].agg(["size", "sum"])
    return render(
        "explain_essay.html",
        model=model,
        essay=essay,
        words=words.to_dict("records"),
        strongest_for=totals[totals["sum"] > 0].nlargest(_STRONGEST_WORDS, "sum").itertuples(),
        strongest_against=totals[totals["sum"] < 0].nsmallest(_STRONGEST_WORDS, "sum").itertuples(),
        shades=_SHADES,
    )
