"""An inspection as text for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nli_spark.corpus.labels import shown

_MOST_ROWS = 20
_MOST_EXAMPLES = 5
_MOST_L1_COLUMNS = 14
_FIGURES = {"texts": "texts", "authors": "authors", "words": "words", "median_words": "median words"}


def inspection_text(inspection: dict[str, Any]) -> str:
    """Long lists are cut short. The JSON has them whole."""
    authors = f" by {inspection['authors']:,} authors" if inspection["authors"] else ""
    lines = [
        f"{inspection['path']} (layout: {inspection['layout']}, files: {inspection['files']:,})",
        f"{inspection['texts']:,} texts{authors}, {inspection['words']:,} words",
    ]
    for name, totals in inspection["by"].items():
        lines += ["", *_table(name, totals, has_authors=bool(authors))]
    if inspection["l1_by_prompt"]:
        lines += ["", *_l1_by_prompt(inspection["l1_by_prompt"])]
    return "\n".join([*lines, "", *_findings(inspection), "", *_outlook(inspection)])


def _table(name: str, totals: Sequence[dict[str, Any]], *, has_authors: bool) -> Iterator[str]:
    figures = [figure for figure in _FIGURES if has_authors or figure != "authors"]
    rows = [["L1" if name == "l1" else name, *(_FIGURES[figure] for figure in figures)]]
    for total in totals:
        rows.append([shown(total["value"] or "(none)"), *(f"{total[figure]:,}" for figure in figures)])
    return _aligned(rows)


def _l1_by_prompt(by_prompt: dict[str, dict[str, int]]) -> Iterator[str]:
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
    first, more = rows[: _MOST_ROWS + 1], len(rows) - _MOST_ROWS - 1
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for label, *cells in first:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    if more > 0:
        yield f"and {more:,} more"


def _findings(inspection: dict[str, Any]) -> Iterator[str]:
    yield from _finding("Empty texts", inspection["empty"])
    yield from _finding("Sets of duplicate texts", inspection["duplicate_texts"])
    yield from _finding("Near-identical labels, kept apart", inspection["similar_labels"])
    several = inspection["authors_in_several"]
    rare = {
        "Labels that differ only in case, read as one": inspection["merged_labels"],
        "Sets of duplicate texts with different L1s": inspection["duplicate_texts_across_l1s"],
        "Ids that are used more than once": inspection["duplicate_ids"],
        "Authors with several L1s": several["l1"],
        "Authors in several splits": several["split"],
        "Authors in several folds": several["fold"],
        "L1s that the settings leave out": inspection["l1s_left_out"],
    }
    for title, found in rare.items():
        if found:
            yield from _finding(title, found)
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


def _finding(title: str, found: Sequence[str | list[str]]) -> Iterator[str]:
    yield f"{title}: {len(found):,}"
    for example in found[:_MOST_EXAMPLES]:
        names = [example] if isinstance(example, str) else example
        yield "  " + " | ".join(map(shown, names[:_MOST_EXAMPLES])) + " | ..." * (len(names) > _MOST_EXAMPLES)
