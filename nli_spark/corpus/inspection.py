"""What a corpus holds, and what is wrong with it. It reads on where training would stop."""

import hashlib
import re
from collections import Counter
from typing import Any

import pandas as pd

from nli_spark.corpus.essays.discovery import discover
from nli_spark.corpus.essays.labels import LABEL_COLUMNS, kept_l1s, similar_labels, usual_spellings
from nli_spark.corpus.essays.reading import each_essay, plain_text
from nli_spark.corpus.essays.record import EMPTY, Essay
from nli_spark.corpus.essays.stage import no_essays, training_problem
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.settings.corpus import EssaySettings
from nli_spark.runtime.storage import Location

INSPECTION_FORMAT = 1
GROUPINGS = ("l1", "prompt", "split", "proficiency", "fold")

# Scripts that are written without spaces count by the character: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def inspect_corpus(location: Location, settings: EssaySettings) -> dict[str, Any]:
    """Counts and findings as JSON. No text is held, and none is in the result."""
    found = discover(location, settings, labelled=True)
    found.report()
    rows = pd.DataFrame(_describe(essay, settings) for essay in each_essay(found.root, settings, found.files))
    if rows.empty:
        raise no_essays(location)
    texts = rows[rows["problem"].isna()].copy()
    if texts.empty:
        raise InputError(f"{found.folder / rows['place'][0]}: {rows['problem'][0]}.")
    merged = {name: _merge_spellings(texts, name) for name in LABEL_COLUMNS}
    is_labelled = bool(texts["l1"].notna().any())
    problems = rows["problem"].combine_first(rows["training_problem"]) if is_labelled else rows["problem"]
    sizes = Counter(texts["l1"].dropna())
    authored = texts.dropna(subset="author")
    return {
        "path": str(location),
        "layout": found.layout,
        "files": len(found.files),
        **_totals(texts),
        "by": {name: _totals_by(texts, name) for name in GROUPINGS if texts[name].notna().any()},
        "l1s_left_out": sorted(sizes.keys() - kept_l1s(sizes, settings)) if is_labelled else [],
        "empty": texts["id"][texts["words"] == 0].tolist(),
        "duplicate_texts": _repeats(texts[texts["words"] > 0], "digest", "id"),
        "duplicate_texts_across_l1s": _repeats(
            _in_several(texts[texts["words"] > 0], "digest", "l1"), "digest", "id"
        ),
        "duplicate_ids": _repeats(texts, "id", "place"),
        "merged_labels": [spellings for name in LABEL_COLUMNS for spellings in merged[name]],
        "similar_labels": [
            pair for name in ("l1", "prompt") for pair in similar_labels(texts[name].dropna())
        ],
        "authors_in_several": {
            name: sorted(set(_in_several(authored, "author", name)["author"]))
            for name in ("l1", "split", "fold")
        },
        "problems": [
            {"place": place, "problem": problem}
            for place, problem in zip(rows["place"], problems, strict=True)
            if pd.notna(problem)
        ],
    }


def _describe(essay: Essay, settings: EssaySettings) -> dict[str, Any]:
    words = _WORD.findall(plain_text(essay).lower())
    return {
        **{name: getattr(essay, name) for name in ("id", "place", "author", *GROUPINGS)},
        "words": len(words),
        "digest": hashlib.blake2b(" ".join(words).encode(), digest_size=16).hexdigest(),
        "problem": None if essay.problem == EMPTY else essay.problem,
        "training_problem": training_problem(essay, settings),
    }


def _merge_spellings(texts: pd.DataFrame, column: str) -> list[list[str]]:
    """Give each label its usual spelling, and list those that had several, the usual one first."""
    usual = usual_spellings(Counter(texts[column].dropna()))
    texts[column] = texts[column].map(usual)
    spellings: dict[str, list[str]] = {}
    for spelling, label in usual.items():
        if spelling != label:
            spellings.setdefault(label, [label]).append(spelling)
    return sorted(spellings.values())


def _totals(texts: pd.DataFrame) -> dict[str, int]:
    return {
        "texts": len(texts),
        "authors": texts["author"].nunique(),
        "words": int(texts["words"].sum()),
        "median_words": int(texts["words"].median()),
    }


def _totals_by(texts: pd.DataFrame, column: str) -> list[dict[str, Any]]:
    """The largest first."""
    groups = texts[["author", "words"]].groupby(texts[column], dropna=False)
    totals = [{"value": None if pd.isna(value) else value, **_totals(group)} for value, group in groups]
    return sorted(totals, key=lambda total: -total["texts"])


def _in_several(texts: pd.DataFrame, key: str, column: str) -> pd.DataFrame:
    return texts[texts.groupby(key)[column].transform("nunique") > 1]


def _repeats(texts: pd.DataFrame, key: str, name: str) -> list[list[str]]:
    repeated = texts[texts.duplicated(key, keep=False)]
    return repeated.groupby(key, sort=False)[name].agg(list).tolist()
