"""The columns and cells of the CSV export."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.plain_arrow import array
from nli_spark.storage.exports import as_text
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to

_FIXED_COLUMNS = [
    *("id", "predicted", "current", "probability", "top", "reason"),
    *("source", "row", "model", "run", "time"),
]
# Each of these maps becomes a column for each L1.
_PREFIX_OF_MAP = {"scores": "score_", "probabilities": "probability_"}
_LONGEST_HEADER = 100_000


def header(labels: Sequence[str]) -> list[str]:
    per_label = (prefix + label for prefix in _PREFIX_OF_MAP.values() for label in labels)
    return [as_text(name) for name in (*_FIXED_COLUMNS, *per_label)]


def rows(
    predictions: Iterable[pa.RecordBatch], labels: Sequence[str], is_current: Iterator[bool]
) -> Iterator[Sequence[Any]]:
    separator, keys = array([" > "], pa.string())[0], array(labels, pa.string())
    for batch in filter(len, predictions):
        made = {
            "current": list(islice(is_current, len(batch))),
            "top": _cells(pc.binary_join(batch["top"], separator)),
            "time": _times(batch["time"]),
        }
        fixed = (made[name] if name in made else _cells(batch[name]) for name in _FIXED_COLUMNS)
        per_label = (
            _cells(pc.map_lookup(batch[name], key, "first")) for name in _PREFIX_OF_MAP for key in keys
        )
        yield from zip(*fixed, *per_label, strict=True)


def is_replaceable(target: Location) -> bool:
    """Whether nothing is there but an earlier export, be it one that a spreadsheet has saved."""
    with writing_to(target, "--csv"):
        entry = target.stat()
        return entry is None or (not entry.is_dir and (entry.size == 0 or _has_our_header(target)))


def _has_our_header(file: Location) -> bool:
    with file.reading() as path, path.open(encoding="utf-8-sig", errors="replace") as lines:
        first = lines.readline(_LONGEST_HEADER)
    delimiter = ";" if first.replace('"', "").startswith("id;") else ","
    names = next(csv.reader([first], delimiter=delimiter))
    fixed, per_label = names[: len(_FIXED_COLUMNS)], names[len(_FIXED_COLUMNS) :]
    return fixed == _FIXED_COLUMNS and all(name.startswith((*_PREFIX_OF_MAP.values(),)) for name in per_label)


def _cells(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if column.type != pa.string():
        return values
    safe = {value: as_text(value) for value in set(values)}
    return [safe[value] for value in values]


def _times(column: pa.Array) -> list[str]:
    # As integers, since Arrow imports pandas to give times to Python.
    moments = column.cast(pa.int64()).to_pylist()
    written = {one: f"{datetime.fromtimestamp(one // 10**6, UTC):%Y-%m-%dT%H:%M:%SZ}" for one in set(moments)}
    return [written[moment] for moment in moments]
