"""An inspection as text for the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from nli_spark.corpus.essays.labels import shown

_MOST_ROWS = 20
_MOST_EXAMPLES = 5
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
    if "l1" not in inspection["by"]:
        lines += ["", "No text has an L1, so these can be scored but not trained on."]
    return "\n".join([*lines, "", *_findings(inspection)])


def _table(name: str, totals: Sequence[dict[str, Any]], *, has_authors: bool) -> Iterator[str]:
    figures = [figure for figure in _FIGURES if has_authors or figure != "authors"]
    rows = [["L1" if name == "l1" else name, *(_FIGURES[figure] for figure in figures)]]
    for total in totals[:_MOST_ROWS]:
        rows.append([shown(total["value"] or "(none)"), *(f"{total[figure]:,}" for figure in figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    if len(totals) > _MOST_ROWS:
        yield f"and {len(totals) - _MOST_ROWS:,} more"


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


def _finding(title: str, found: Sequence[str | list[str]]) -> Iterator[str]:
    yield f"{title}: {len(found):,}"
    for example in found[:_MOST_EXAMPLES]:
        names = [example] if isinstance(example, str) else example
        yield "  " + " | ".join(map(shown, names[:_MOST_EXAMPLES])) + " | ..." * (len(names) > _MOST_EXAMPLES)
