"""The pages of `explain` for essays: one that lists them, and one for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.explain.evidence import Explanation
from nli_spark.features.terms import WORDS
from nli_spark.model.model import Model
from nli_spark.report.pages import render
from nli_spark.report.usage import MODEL_PAGE

ESSAY_LIST = "essays.html"
_STRONGEST_WORDS = 10
_SHADES = 6


@dataclass(frozen=True)
class _Word:
    space: str  # what stands between it and the word before
    text: str
    evidence: float
    shade: int  # from -_SHADES to _SHADES


def essay_file(number: int, explanation: Explanation) -> str:
    """An id may hold anything, so the number makes the name unique and the id only helps to find it."""
    return "-".join([f"essays/{number:04}", *re.findall(r"[A-Za-z0-9]+", explanation.id[:60])]) + ".html"


def essay_list(model: Model, pages: Sequence[tuple[str, Explanation]]) -> str:
    return render("explain_essays.html", model=model, pages=pages, model_page=MODEL_PAGE)


def essay_page(model: Model, explanation: Explanation) -> str:
    words = _shaded(explanation.text, explanation.words)
    totals: dict[str, float] = {}
    for word in words:
        totals[word.text.lower()] = totals.get(word.text.lower(), 0) + word.evidence
    ranked = sorted(totals.items(), key=lambda item: -abs(item[1]))
    return render(
        "explain_essay.html",
        model=model,
        essay=explanation,
        words=words,
        uses=Counter(word.text.lower() for word in words),
        strongest_for=[item for item in ranked if item[1] > 0][:_STRONGEST_WORDS],
        strongest_against=[item for item in ranked if item[1] < 0][:_STRONGEST_WORDS],
        shades=_SHADES,
        model_page=f"../{MODEL_PAGE}",
        essay_list=f"../{ESSAY_LIST}",
    )


def _shaded(text: str, evidence: Sequence[float]) -> list[_Word]:
    found = WORDS.occurrences(text)
    strongest = np.abs(evidence).max(initial=0) or 1
    return [
        _Word(text[reached:start], text[start:end], value, round(_SHADES * value / strongest))
        for reached, start, end, value in zip(
            [0, *found.ends], found.starts, found.ends, evidence, strict=False
        )
    ]
