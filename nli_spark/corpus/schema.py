"""The records that readers give: a table's row, an essay, and the table of texts."""

from dataclasses import dataclass, field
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
