"""The one form that every text is brought to, and the limits that come before that work."""

import re
import unicodedata
from itertools import groupby
from typing import Literal

# Composing sorts each run of combining marks, in time that grows with the square of its length.
MAX_MARKS_IN_A_ROW = 100
# Python's patterns have no class for marks, so this finds the runs that may hold some.
_SYMBOLS = re.compile(rf"[^\x00-\u02ff\w\s]{{{MAX_MARKS_IN_A_ROW + 1},}}")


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
