"""Essays, the table of texts as read and as annotated, and the one form that every text has."""

import unicodedata
from collections.abc import Set
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import regex

# raw: as written. tokenized: a sentence a line, tokens between spaces. conllu: CoNLL-U sentences.
TextForm = Literal["raw", "tokenized", "conllu"]
# Some of an essay's columns, by name.
Labels = dict[str, Any]
# tags: the tagger's own, Penn for English. coarse_tags: universal. syntax: heads and relations.
Layer = Literal["tokens", "tags", "coarse_tags", "lemmas", "syntax"]
# One text on its way into the annotated table: its `text`, and those of ANNOTATION_FIELDS that it has so far.
Annotation = dict[str, Any]

# The answer for a text that gets no L1. No corpus may have it as a label.
UNDETERMINED = "undetermined"
EMPTY = "the text is empty"
EMPTY_FILE = "the file is empty. Export it again, or remove it"

METADATA = ("l1", "author", "prompt", "proficiency", "fold", "split")
COLUMNS = ("id", "text", *METADATA)  # those that a table can give
# Every column is text. Only id, text and form are never null.
TEXT_SCHEMA = pa.schema((name, pa.string()) for name in ("id", "text", "form", *METADATA))
_ORIGIN = {"source": pa.string(), "row": pa.int64(), "problem": pa.string(), "weight": pa.int64()}
READ_SCHEMA = pa.schema([*TEXT_SCHEMA, *_ORIGIN.items()])
# A text has a list for each sentence, and no sentence is empty. A layer that was not made is null.
_WORDS = pa.list_(pa.list_(pa.string()))
ANNOTATION_FIELDS = [
    *(pa.field(name, _WORDS) for name in ("tokens", "tags", "coarse_tags", "lemmas")),
    pa.field("heads", pa.list_(pa.list_(pa.int32()))),  # counted from 1 in the sentence; 0 is the root
    pa.field("relations", _WORDS),
]
ANNOTATED_SCHEMA = pa.schema([*TEXT_SCHEMA, *ANNOTATION_FIELDS])

# Composing sorts each run of combining marks, in time that grows with the square of its length.
MAX_MARKS_IN_A_ROW = 100
_PILED_UP_MARKS = regex.compile(rf"\p{{M}}{{{MAX_MARKS_IN_A_ROW + 1}}}")


class UnreadableError(Exception):
    """Nothing more can be read from a file. The message gives the cause and remedy, and none of its text."""


@dataclass(slots=True)
class Essay:
    """A text with its labels, a row of the metadata sheet, or the problem that stands in the place of one."""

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
    other_cells: dict[str, str] | None = None  # such as those that --where tests; None if it is of no table

    @property
    def place(self) -> str:
        return self.source if self.row is None else f"{self.source}, row {self.row}"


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


def missing_layers(layers: Set[str]) -> str:
    names = ", ".join(sorted(layers)).replace("_", " ")
    return (
        f"the model learned from the {names} of CoNLL-U essays, and cannot make them itself. "
        "Give CoNLL-U that has them, or train again with a --treebank or --annotator spacy"
    )


def _piles_up_marks(text: str) -> bool:
    # No mark is in Latin-1, and counting what lies beyond it is far quicker than the search.
    if text.isascii() or len(text) - len(text.encode("latin-1", "ignore")) <= MAX_MARKS_IN_A_ROW:
        return False
    return _PILED_UP_MARKS.search(text) is not None
