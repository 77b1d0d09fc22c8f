"""The lists of what an L1 overuses and underuses, as a page and as a table."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from nli_spark.explain.function_words import COMMONEST
from nli_spark.explain.keyness import FIRM_KEYNESS, LEAST_KEYNESS
from nli_spark.explain.records import Lists, Summary
from nli_spark.model.model import Model
from nli_spark.report.pages import render

MODEL_PAGE = "model.html"
CONTRAST_PAGE = "contrast.html"
TABLES = {MODEL_PAGE: "usage.csv", CONTRAST_PAGE: "contrast.csv"}
_COLUMNS = (
    "l1 reference direction ngram keyness uses writers words reference_uses reference_words "
    "reference_writers ratio kind prompts"
)


def usage_page(
    page: str, model: Model, summary: Summary, lists: Sequence[Lists], examples: int, links: Sequence[str]
) -> str:
    """`page` is its own name, and `links` are those of all the pages."""
    comparisons = [(comparison, _by_kind(entries)) for comparison, entries in lists]
    sections = [list(same) for _, same in groupby(comparisons, lambda each: (each[0].l1, each[0].against))]
    return render(
        "explain_model.html",
        model=model,
        summary=summary,
        sections=sections,
        is_contrast=page == CONTRAST_PAGE,
        examples=examples,
        links=[link for link in links if link != page],
        table=TABLES[page],
        least_keyness=LEAST_KEYNESS,
        firm_keyness=FIRM_KEYNESS,
        commonest=COMMONEST,
    )


def usage_table(lists: Lists) -> pd.DataFrame:
    comparison, entries = lists
    table = entries.sort_values("direction", kind="stable").assign(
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
        rows = shown.where(shown.notna(), None).to_dict("records")
        found.setdefault(kind, []).append({"direction": direction, "rows": rows, "total": len(whole)})
    return found
