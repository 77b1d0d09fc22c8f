"""Files with no header: one essay, or a text on each line as the shared tasks have it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nli_spark.corpus.columns import HEADER_SEARCH_ROWS, Wanted
from nli_spark.corpus.schema import EMPTY_FILE, Essay, UnreadableError, longest_as_saved
from nli_spark.corpus.text_files import WRONG_ENCODING, is_misread, line_problem, open_text, read_lines

DELIMITERS = ",;\t|"
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_LIST_MARK = re.compile(r"\(?\w{1,2}[.)]|\W|.*:")
# A JSON object, or the header of a table of one column.
_START_OF_A_TABLE = re.compile(r'\s*(\{\s*"|"?text"?\n.+\n.)', re.IGNORECASE)
_HEADER = re.compile(r'"?(text|sentence|label|l1)"?\t"?(text|sentence|label|l1)"?\s*', re.IGNORECASE)
# Student papers and transcripts reach 200 lines. In an inbox, nobody is at hand to say what a file is.
_MOST_LINES_IF_NAMED, _MOST_LINES_IN_A_FOLDER = 100, 300
# So many lines with one number of cells are a table. Prose often has a comma on each of a few lines.
_FEWEST_ROWS = {"\t": 2, ";": 3, "|": 3, ",": 10}
_FEWEST_QUOTED_ROWS = 3
_NO_LABEL = "it has no label, unlike the other lines. Join it to its text, or remove it"


def read_text_lines(path: Path, encoding: str, form: str) -> Iterator[Essay]:
    """An essay for each line. In `lines` an empty line is an empty text, so that answers stay in step.

    In the other formats, a file may have no labels at all, as the test file that a model adapts to.
    """
    lines = read_lines(path, encoding)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    if not head:
        raise UnreadableError(EMPTY_FILE)
    if (plain := plain_format(head)) not in (None, form):
        raise UnreadableError(f"its lines are not in the format {form}. Give --format {plain}")
    filled = [line for line in head if line.strip()]
    mark = "__label__" if form == "fasttext" else "\t"
    has_labels = form != "lines" and 2 * sum(mark in line for line in filled) >= len(filled)
    has_other_cells = not has_labels and any(_even_width(head, delimiter) for delimiter in ",;|")
    if _HEADER.fullmatch(head[0]) or (form != "lines" and (has_other_cells or _even_width(head, "\t") > 2)):
        raise UnreadableError(
            f"it is a table, and not in the format {form}. "
            "Give it a header that names text and l1, save it as .csv or .tsv, and leave out --format"
        )
    for number, line in enumerate(chain(head, lines), 1):
        if problem := line_problem(line):
            yield Essay(row=number, problem=problem)
        elif form == "lines" or line.strip():
            # Files that were joined have a byte order mark where each began.
            text = line.lstrip("\ufeff")
            yield _labelled_essay(text, form, number) if has_labels else Essay(text, row=number)


def plain_format(head: list[str]) -> str | None:
    """The labelled format that a file's first lines plainly have, for a message that names it."""
    lines = [line.strip() for line in head if line.strip()]
    if lines and _FASTTEXT_LABEL.search(lines[0]):
        return "fasttext"
    if _even_width(lines, "\t") != 2:
        return None
    pairs = [line.split("\t") for line in lines if line.count("\t") == 1]
    left, right = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    if max(left, right) < 2 * min(left, right):
        return None
    return "text-label" if left > right else "label-text"


def read_as_one_essay(path: Path, encoding: str, max_characters: int) -> Essay:
    with open_text(path, encoding) as content:
        text = content.read(longest_as_saved(max_characters) + 1)  # or enough to refuse it
    return Essay(text, problem=WRONG_ENCODING if is_misread(text) else None)


def has_header(text: str, wanted: Wanted) -> bool:
    """Whether one of a text file's first lines is a header of several names, with the text's among them."""
    for number, line in enumerate(text.lstrip().split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]):
        cells = [cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", line) if cell.strip()]
        has_text, named = wanted.likeness(cells) if len(cells) > 1 else (False, 0)
        # Prose can have "text" between commas, but seldom beside "id", or in a first line with no space.
        if has_text and (named > 1 or "\t" in line.strip() or (number == 0 and " " not in line)):
            return True
    return False


def check_is_one_essay(text: str, *, may_be_long: bool, is_named: bool) -> None:
    """Refuse a text file that may well hold many texts, so that they never get one answer."""
    lines = text.strip().split("\n")
    head = lines[:HEADER_SEARCH_ROWS]
    most = _MOST_LINES_IF_NAMED if is_named else _MOST_LINES_IN_A_FOLDER
    if plain := plain_format(head):
        problem = f"it has a text and a label on each line. Give --format {plain}"
    elif _START_OF_A_TABLE.match(text) or any(_even_width(head, delimiter) for delimiter in DELIMITERS):
        problem = (
            "it looks like a table. Rename it to .csv, .tsv or .jsonl, with a header that names its text "
            "column, or give --format text-label or label-text"
        )
    elif not may_be_long and _has_too_many_lines(lines, most):
        problem = f"it has over {most} lines. If each is a text, give --format lines"
    else:
        return
    raise UnreadableError(
        WRONG_ENCODING if is_misread(text) else f"{problem}. If it is one essay, give --format essay"
    )


def _has_too_many_lines(lines: list[str], most: int) -> bool:
    """A long essay has empty lines between its paragraphs, but seldom after each of hundreds of lines."""
    filled = sum(bool(line.strip()) for line in lines)
    is_double_spaced = filled < 0.55 * len(lines)
    return filled > (_MOST_LINES_IN_A_FOLDER if is_double_spaced else max(most, 0.95 * len(lines)))


def _labelled_essay(line: str, form: str, number: int) -> Essay:
    if form == "fasttext":
        labels = set(_FASTTEXT_LABEL.findall(line))
        if len(labels) != 1:
            return Essay(row=number, problem="it has several labels. Leave one" if labels else _NO_LABEL)
        return Essay(_FASTTEXT_LABEL.sub("", line), l1=labels.pop(), row=number)
    if "\t" not in line:
        return Essay(row=number, problem=_NO_LABEL)
    if form == "label-text":
        label, _, text = line.partition("\t")
    else:
        text, _, label = (line.rstrip() if "\t" in line.rstrip() else line).rpartition("\t")
    # Spreadsheets and pandas quote a cell with quotes or tabs, and R quotes all. Others are the writer's.
    quoted_text, quoted_label = _QUOTED_CELL.fullmatch(text.strip()), _QUOTED_CELL.fullmatch(label.strip())
    if quoted_text and (quoted_label or re.search('["\t]', quoted_text[1])):
        text = quoted_text[1].replace('""', '"')
    return Essay(text, l1=quoted_label[1] if quoted_label else label, row=number)


def _even_width(lines: list[str], delimiter: str) -> int:
    """The number of cells that nearly all lines have, or 0 where they are no table's rows."""
    if sum(delimiter in line for line in lines) < 2:
        return 0
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    rows = [row for row in csv.reader(lines, delimiter=delimiter, quoting=quoting) if "".join(row).strip()]
    # Indented paragraphs and lists are no rows, and prose has a space after its commas.
    like_rows = [
        cells
        for cells in (list(filter(str.strip, row)) for row in rows)
        if len(cells) > 1
        and not (len(cells[0].split()) == 1 and _LIST_MARK.fullmatch(cells[0].strip()))
        and (delimiter == "\t" or not cells[1].startswith(" "))
    ]
    width, count = next(iter(Counter(map(len, like_rows)).most_common(1)), (0, 0))
    fewest = _FEWEST_ROWS[delimiter]
    if any(f'{delimiter}"' in line for line in lines):
        fewest = min(fewest, _FEWEST_QUOTED_ROWS)
    # A few other lines may be a title, or damaged.
    return width if count >= max(fewest, min(0.8 * len(rows), len(rows) - 1)) else 0
