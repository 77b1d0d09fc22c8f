"""What readers give: rows, essays and the table of texts, and the one form that every text has."""

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

import pyarrow as pa

# raw: as written. tokenized: a sentence a line, tokens between spaces. conllu: CoNLL-U sentences.
TextForm = Literal["raw", "tokenized", "conllu"]
# Some of an essay's columns, by name.
Labels = dict[str, Any]

# The answer for a text that gets no L1. No corpus may have it as a label.
UNDETERMINED = "undetermined"
EMPTY = "the text is empty"
EMPTY_FILE = "the file is empty. Export it again, or remove it"

METADATA = ("l1", "author", "prompt", "proficiency", "fold", "split")
# Every column is text. Only id, text and form are never null.
TEXT_SCHEMA = pa.schema((name, pa.string()) for name in ("id", "text", "form", *METADATA))
_ORIGIN = {"source": pa.string(), "row": pa.int64(), "problem": pa.string(), "weight": pa.int64()}
READ_SCHEMA = pa.schema([*TEXT_SCHEMA, *_ORIGIN.items()])
_COLUMNS = frozenset(TEXT_SCHEMA.names)
# Composing sorts each run of combining marks, in time that grows with the square of its length.
MAX_MARKS_IN_A_ROW = 100
# Python's patterns have no class for marks, so this finds the runs that may hold some.
_SYMBOLS = re.compile(rf"[^\x00-\u02ff\w\s]{{{MAX_MARKS_IN_A_ROW + 1},}}")


class UnreadableError(Exception):
    """Nothing more can be read from a file. The message gives the cause and remedy, and none of its text."""


@dataclass(slots=True)
class Essay:
    text: str = ""
    form: TextForm = "raw"
    id: str | None = None
    l1: str | None = None
    author: str | None = None
    prompt: str | None = None
    proficiency: str | None = None
    fold: str | None = None
    split: str | None = None
    source: str = ""  # the file, relative to the path that the user gave
    row: int | None = None  # as a spreadsheet or an editor numbers it; None for a whole file
    problem: str | None = None  # why it cannot be scored
    weight: int = 1  # for a file or a run of lines that cannot be read, the texts that it probably holds
    left_out: str | None = None  # why it is neither trained on nor scored, as in "they are redrafts"

    @property
    def place(self) -> str:
        return self.source if self.row is None else f"{self.source}, row {self.row}"


@dataclass(slots=True)
class Row:
    """A row of a table in any format."""

    number: int
    values: dict[str, str] = field(default_factory=dict)  # by the keys of the wanted columns
    problem: str | None = None
    weight: int = 1

    def essay(self) -> Essay:
        """A row with a problem keeps no id, since its cells may be pieces of a text."""
        if self.problem:
            return Essay(row=self.number, problem=self.problem, weight=self.weight)
        columns: Labels = {key: value for key, value in self.values.items() if key in _COLUMNS}
        return Essay(**columns, row=self.number)


def normalised(text: str) -> str:
    """The same text whether it was saved with CRLF or LF, and with composed or decomposed accents."""
    return composed(text.replace("\r\n", "\n").replace("\r", "\n"))


def composed(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """Unicode's normal form, in linear time: a text with too many marks in a row stays as it is."""
    if form == "NFKC":
        # The half-width voicing marks of katakana are letters until they are normalised.
        text = text.replace("\uff9e", "\u3099").replace("\uff9f", "\u309a")
    return text if _piles_up_marks(text) else unicodedata.normalize(form, text)


def limit_problem(text: str, max_characters: int) -> str | None:
    """Why a text is past the limits, if it is. It is quick on any string, normalised or not."""
    if len(text) > longest_as_saved(max_characters):
        return too_long(max_characters)
    if _piles_up_marks(text):
        return f"the text has over {MAX_MARKS_IN_A_ROW} combining marks in a row. Remove them"
    if len(text) > max_characters and len(normalised(text).strip()) > max_characters:
        return too_long(max_characters)
    return None


def longest_as_saved(max_characters: int) -> int:
    """Composing its accents and stripping its ends can still bring a text of this length within the limit."""
    return 4 * max_characters + 1000


def too_long(max_characters: int) -> str:
    return f"the text is longer than {max_characters:,} characters. Divide it, or raise essays.max_characters"


def _piles_up_marks(text: str) -> bool:
    # No mark is in Latin-1, and counting what lies beyond it is far quicker than the search.
    if text.isascii() or len(text) - len(text.encode("latin-1", "ignore")) <= MAX_MARKS_IN_A_ROW:
        return False
    runs = (run for symbols in _SYMBOLS.finditer(text) for run in groupby(symbols[0], _is_mark))
    return any(is_mark and len(list(marks)) > MAX_MARKS_IN_A_ROW for is_mark, marks in runs)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")
