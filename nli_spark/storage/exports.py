"""CSV files for people, who will open them in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nli_spark.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet that splits on semicolons does not see our quotes, and starts cells inside a text too.
_FORMULA_START = re.compile(r"^(?=[\t\r])|(?:^|(?<=[;\n\r]))(?=[\s\"]*[-=+@－＝＋＠])")


def write_csv(frames: Iterable["pd.DataFrame"], target: Location) -> None:
    """Write frames of the same columns as one file. Text that would run as a formula gets an apostrophe."""
    with target.writing() as path, path.open("w", encoding="utf-8", newline="") as file:
        for position, frame in enumerate(frames):
            texts = frame.select_dtypes(exclude="number")
            safe = frame.assign(**{name: texts[name].map(as_text) for name in texts})
            safe.rename(columns=as_text).to_csv(
                file, header=position == 0, index=False, quoting=csv.QUOTE_NONNUMERIC
            )


def as_text(value: Any) -> Any:
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value
