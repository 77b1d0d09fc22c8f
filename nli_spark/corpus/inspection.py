"""What a corpus holds, and what is wrong with it. It reads on where training would stop."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd

from nli_spark.corpus.discovery import discover
from nli_spark.corpus.labels import LABEL_COLUMNS, allows_no_l1, l1_names, similar_labels, usual_spellings
from nli_spark.corpus.reading import plain_text
from nli_spark.corpus.schema import EMPTY, Essay
from nli_spark.corpus.stage import (
    NO_L1,
    Selection,
    first_words,
    is_foreign,
    repeated_id_problem,
    training_problem,
)
from nli_spark.corpus.trainable import obstacles
from nli_spark.corpus.words import digest_of_words, lower_case_words
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

INSPECTION_FORMAT = 1
GROUPINGS = ("l1", "prompt", "split", "proficiency", "fold")

# Takes the essays that can be trained on, and raises what would stop their evaluation.
EvaluationCheck = Callable[[pd.DataFrame], object]


def inspect_corpus(
    settings: EssaySettings, check_evaluation: EvaluationCheck | None = None
) -> dict[str, Any]:
    """Counts and findings as JSON. No text is held, and none is in the result."""
    found = discover(settings, labelled=True)
    selection = Selection(found, settings, labelled=True)
    sample = Counter[str]()
    rows = pd.DataFrame(_describe(essay, settings, sample) for essay in selection.essays())
    if rows.empty:
        raise selection.nothing_left()
    texts = rows[rows["problem"].isna()].copy()
    if texts.empty:
        raise InputError(f"{found.base}{rows['place'][0]}: {rows['problem'][0]}.")
    merged = {name: _merge_spellings(texts, name) for name in LABEL_COLUMNS}
    is_labelled = bool(texts["l1"].notna().any())
    problems = rows["problem"].combine_first(rows["training_problem"]) if is_labelled else rows["problem"]
    kept = _choose_l1s(texts, settings, selection) if is_labelled else texts.iloc[:0]
    authored, worded = texts.dropna(subset="author"), texts[texts["words"] > 0]
    return {
        "path": settings.name,
        "layout": found.layout,
        "files": len(found.files),
        **_totals(texts),
        "by": {name: _totals_by(texts, name) for name in GROUPINGS if texts[name].notna().any()},
        "l1_by_prompt": _l1_by_prompt(kept),
        "l1s_left_out": sorted(set(texts["l1"].dropna()) - set(kept["l1"])),
        "needs_language": is_foreign(sample),
        "left_out": dict(selection.left_out),
        "warnings": selection.warnings,
        "texts_without_row": selection.sheet.texts_without_row if selection.sheet else [],
        "rows_without_text": selection.sheet.rows_without_text if selection.sheet else [],
        "empty": texts["id"][texts["words"] == 0].tolist(),
        "duplicate_texts": _repeats(worded, "digest", "id"),
        "duplicate_texts_across_l1s": _repeats(_in_several(worded, "digest", "l1"), "digest", "id"),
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
        "usable_texts": int((kept["words"] > 0).sum()),
        "obstacles": _obstacles(texts, kept, check_evaluation) if is_labelled else [],
    }


def _describe(essay: Essay, settings: EssaySettings, sample: Counter[str]) -> dict[str, Any]:
    """An essay's row of the inspection. Its first words are added to `sample`."""
    text = plain_text(essay.text, essay.form)
    words = lower_case_words(text)
    sample.update(first_words(text))
    return {
        **{name: getattr(essay, name) for name in ("id", "place", "author", *GROUPINGS)},
        "words": len(words),
        "digest": digest_of_words(words),
        "problem": None if essay.problem == EMPTY else essay.problem,
        "training_problem": training_problem(essay, settings),
    }


def _choose_l1s(texts: pd.DataFrame, settings: EssaySettings, selection: Selection) -> pd.DataFrame:
    """Rename the L1s of `texts`, and give those that training keeps."""
    counts = Counter(texts["l1"].dropna())
    if allows_no_l1(settings):
        selection.left_out += Counter({NO_L1: int(texts["l1"].isna().sum())})
    is_kept = texts["l1"].isin(list(selection.chosen_l1s(counts)))
    texts["l1"] = texts["l1"].map(l1_names(counts, settings))
    return texts[is_kept]


def _obstacles(
    texts: pd.DataFrame, kept: pd.DataFrame, check_evaluation: EvaluationCheck | None
) -> list[str]:
    """What stops a job though every row can be read."""
    found = [f"The corpus {obstacle}" for obstacle in obstacles(kept)]
    if not found and (kept["split"] == "test").any():
        for obstacle in obstacles(kept[kept["split"] != "test"]):
            found.append(f"Without its test split, as `train` reads it, the corpus {obstacle}")
    if repeated := _repeats(texts, "id", "place"):
        first, second = repeated[0][:2]
        essay_id = texts["id"][texts["place"] == first].iloc[0]
        found.append(f"{second}: {repeated_id_problem(essay_id, first)}.")
    if check_evaluation and not found:
        try:
            check_evaluation(kept[kept["words"] > 0].reset_index(drop=True))
        except InputError as error:
            found.append(f"For `evaluate`: {error}")
    return found


def _l1_by_prompt(texts: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Each prompt's texts of each L1, the largest prompt first."""
    by_prompt: dict[str, dict[str, int]] = {prompt: {} for prompt in texts["prompt"].value_counts().index}
    for (prompt, l1), count in Counter(zip(texts["prompt"], texts["l1"], strict=True)).most_common():
        if prompt in by_prompt:
            by_prompt[prompt][l1] = count
    return by_prompt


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
