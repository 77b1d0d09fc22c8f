"""What a corpus holds, and what is wrong with it. It reads on where training would stop."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from nli_spark.corpus.discovery import discover
from nli_spark.corpus.labels import shown, similar_labels, usual_spellings
from nli_spark.corpus.reading import EssayReader
from nli_spark.corpus.schema import Essay
from nli_spark.corpus.selection import Selection
from nli_spark.corpus.stage import first_words, is_foreign
from nli_spark.corpus.trainable import obstacles
from nli_spark.corpus.treebank import written_text
from nli_spark.corpus.words import digest_of_words, lower_case_words
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

INSPECTION_FORMAT = 1
GROUPINGS = ("l1", "prompt", "split", "proficiency", "fold")
_MOST_ROWS = 20
_MOST_EXAMPLES = 5
_MOST_L1_COLUMNS = 14
_FIGURES = {"texts": "texts", "authors": "authors", "words": "words", "median_words": "median words"}

# Takes the essays that can be trained on, and raises what would stop their evaluation.
EvaluationCheck = Callable[[pd.DataFrame], object]


def inspect_corpus(
    settings: EssaySettings, check_evaluation: EvaluationCheck | None = None
) -> dict[str, Any]:
    """Counts and findings as JSON. No text is held, and none is in the result."""
    found = discover(settings, labelled=True)
    reader = EssayReader(settings, found.files, labelled=True)
    selection = Selection(found, reader)
    sample = Counter[str]()
    rows = pd.DataFrame(_describe(essay, selection, sample) for essay in selection.essays())
    texts = rows[rows["problem"].isna()].copy()
    if texts.empty:
        raise InputError(f"{found.base}{rows['place'][0]}: {rows['problem'][0]}.")
    names = selection.label_names()
    is_labelled = bool(names["l1"])
    if is_labelled:
        rows["problem"] = rows["problem"].combine_first(rows["training_problem"])
    is_kept = texts["l1"].isin(list(selection.choose_l1s(names["l1"])) if is_labelled else [])
    for column, of_labels in names.items():
        texts[column] = texts[column].map(of_labels)
    kept = texts[is_kept]
    authored = texts.dropna(subset="author")
    worded = texts[texts["words"] > 0]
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
        "texts_without_row": reader.sheet.texts_without_row if reader.sheet else [],
        "rows_without_text": reader.sheet.rows_without_text if reader.sheet else [],
        "empty": texts["id"][texts["words"] == 0].tolist(),
        "duplicate_texts": _repeats(worded, "digest", "id"),
        "duplicate_texts_across_l1s": _repeats(_in_several(worded, "digest", "l1"), "digest", "id"),
        "duplicate_ids": _repeats(texts, "id", "place"),
        "merged_labels": [spellings for counts in selection.counts.values() for spellings in _merged(counts)],
        "similar_labels": [
            pair for name in ("l1", "prompt") for pair in similar_labels(texts[name].dropna())
        ],
        "authors_in_several": {
            name: sorted(set(_in_several(authored, "author", name)["author"]))
            for name in ("l1", "split", "fold")
        },
        "problems": rows[["place", "problem"]].dropna().to_dict("records"),
        "usable_texts": int((kept["words"] > 0).sum()),
        "obstacles": _obstacles(kept, selection.repeated_id, check_evaluation) if is_labelled else [],
    }


def _describe(essay: Essay, selection: Selection, sample: Counter[str]) -> dict[str, Any]:
    """An essay's row of the inspection. Its first words are added to `sample`."""
    text = written_text(essay.text, essay.form)
    words = lower_case_words(text)
    sample.update(first_words(text))
    return {
        **{name: getattr(essay, name) for name in ("id", "place", "problem", "author", *GROUPINGS)},
        "words": len(words),
        "digest": digest_of_words(words),
        "training_problem": selection.training_problem(essay),
    }


def _obstacles(kept: pd.DataFrame, repeated_id: str | None, check: EvaluationCheck | None) -> list[str]:
    """What stops a job though every row can be read."""
    found = [f"The corpus {obstacle}" for obstacle in obstacles(kept)]
    if not found and (kept["split"] == "test").any():
        for obstacle in obstacles(kept[kept["split"] != "test"]):
            found.append(f"Without its test split, as `train` reads it, the corpus {obstacle}")
    if repeated_id:
        found.append(repeated_id)
    if check and not found:
        try:
            check(kept[kept["words"] > 0].reset_index(drop=True))
        except InputError as error:
            found.append(f"For `evaluate`: {error}")
    return found


def _l1_by_prompt(texts: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Each prompt's texts of each L1, the largest prompt first."""
    l1s = texts.groupby("prompt")["l1"].agg(list).to_dict()
    prompts = texts["prompt"].value_counts().index
    return {prompt: dict(Counter(l1s[prompt]).most_common()) for prompt in prompts}


def _merged(counts: Counter[str]) -> list[list[str]]:
    """The spellings of each label that has several, the usual one first."""
    spellings: dict[str, list[str]] = {}
    for spelling, label in usual_spellings(counts).items():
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


def inspection_text(inspection: dict[str, Any]) -> str:
    """For the terminal. Long lists are cut short. The JSON has them whole."""
    authors = f" by {inspection['authors']:,} authors" if inspection["authors"] else ""
    lines = [
        f"{inspection['path']} (layout: {inspection['layout']}, files: {inspection['files']:,})",
        f"{inspection['texts']:,} texts{authors}, {inspection['words']:,} words",
    ]
    for name, totals in inspection["by"].items():
        lines += ["", *_table(name, totals, has_authors=bool(authors))]
    if inspection["l1_by_prompt"]:
        lines += ["", *_prompt_table(inspection["l1_by_prompt"])]
    return "\n".join([*lines, "", *_findings(inspection), "", *_outlook(inspection)])


def _table(name: str, totals: Sequence[dict[str, Any]], *, has_authors: bool) -> Iterator[str]:
    figures = [figure for figure in _FIGURES if has_authors or figure != "authors"]
    rows = [["L1" if name == "l1" else name, *(_FIGURES[figure] for figure in figures)]]
    for total in totals:
        rows.append([shown(total["value"] or "(none)"), *(f"{total[figure]:,}" for figure in figures)])
    return _aligned(rows)


def _prompt_table(by_prompt: dict[str, dict[str, int]]) -> Iterator[str]:
    sizes = sum(map(Counter[str], by_prompt.values()), Counter[str]())
    l1s = [l1 for l1, _ in sizes.most_common(_MOST_L1_COLUMNS)]
    rows = [["L1 by prompt", *map(shown, l1s)]]
    for prompt, counts in by_prompt.items():
        rows.append([shown(prompt), *(f"{counts.get(l1, 0):,}" for l1 in l1s)])
    yield from _aligned(rows)
    if len(sizes) > len(l1s):
        yield f"and {len(sizes) - len(l1s):,} more L1s"


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """The first row is the header."""
    first = rows[: _MOST_ROWS + 1]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for label, *cells in first:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    if len(rows) > len(first):
        yield f"and {len(rows) - len(first):,} more"


def _findings(inspection: dict[str, Any]) -> Iterator[str]:
    several = inspection["authors_in_several"]
    always_shown = {
        "Empty texts": inspection["empty"],
        "Sets of duplicate texts": inspection["duplicate_texts"],
        "Near-identical labels, kept apart": inspection["similar_labels"],
    }
    rare = {
        "Labels that differ only in case, read as one": inspection["merged_labels"],
        "Sets of duplicate texts with different L1s": inspection["duplicate_texts_across_l1s"],
        "Ids that are used more than once": inspection["duplicate_ids"],
        "Authors with several L1s": several["l1"],
        "Authors in several splits": several["split"],
        "Authors in several folds": several["fold"],
        "L1s that the settings leave out": inspection["l1s_left_out"],
    }
    for title, found in (always_shown | rare).items():
        if found or title in always_shown:
            yield f"{title}: {len(found):,}"
        for example in found[:_MOST_EXAMPLES]:
            names = [example] if isinstance(example, str) else example
            more = " | ..." if len(names) > _MOST_EXAMPLES else ""
            yield f"  {' | '.join(map(shown, names[:_MOST_EXAMPLES]))}{more}"
    problems = inspection["problems"]
    yield f"Rows and files that stop training: {len(problems):,}"
    for problem in problems[:_MOST_EXAMPLES]:
        yield f"  {problem['place']}: {problem['problem']}."


def _outlook(inspection: dict[str, Any]) -> Iterator[str]:
    for reason, count in inspection["left_out"].items():
        yield f"{count:,} essays are left out, as {reason}."
    yield from inspection["warnings"]
    if inspection["needs_language"]:
        yield "The texts are not in English, so training and evaluation need their --language."
    if "l1" not in inspection["by"]:
        yield "No text has an L1, so these can be scored but not trained on."
    elif inspection["obstacles"] or inspection["problems"]:
        yield "This will stop training or evaluation:"
        if inspection["problems"]:
            yield "  The rows and files above."
        yield from (f"  {obstacle}" for obstacle in inspection["obstacles"])
    else:
        yield f"Nothing stops training or evaluation, on {inspection['usable_texts']:,} texts."
