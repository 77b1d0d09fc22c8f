"""Cells that have types, as in JSON, Parquet and workbooks, turned to text."""

import math
from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

from nli_spark.corpus.essays.columns import Header
from nli_spark.corpus.essays.record import Row
from nli_spark.corpus.normal_form import longest_as_saved
from nli_spark.settings.corpus import MOST_CHARACTERS

# No setting lets a longer text through.
LONGEST_CELL = longest_as_saved(MOST_CHARACTERS)


def typed_row(header: Header, cells: Sequence[Any], number: int) -> Row:
    texts = [""] * len(cells)
    for at in header.positions.values():
        if isinstance(cells[at], list | dict):
            return Row(number, problem=not_plain(header.names[at]))
        texts[at] = as_text(cells[at])
    return header.row(texts, number)


def not_plain(name: str) -> str:
    return f"its {name!r} is a list or an object. Give one plain value"


def as_text(value: Any) -> str:
    """As a spreadsheet shows it. Pandas turns a column of whole numbers with a gap into floats."""
    if value is None:
        return ""
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
