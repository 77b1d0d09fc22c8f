"""The lists of overused and underused patterns, and how a model folder keeps them."""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal, get_args

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from nli_spark.storage.location import Location

Reference = Literal["other L1s", "background", "one L1"]
Kind = Literal["function words", "punctuation", "tag sequences", "misspellings", "substitutions", "words"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_EXAMPLE = pa.struct([(name, pa.string()) for name in ("l1", "before", "match", "after")])
# Within a comparison, the most telling come first.
ENTRY_SCHEMA = pa.schema(
    [
        ("comparison", pa.int32()),  # a place in `Summary.comparisons`
        ("direction", pa.string()),  # overused or underused
        ("kind", pa.string()),
        ("ngram", pa.string()),
        ("keyness", pa.float64()),
        ("ratio", pa.float64()),  # of the two rates; null where the reference has no use
        ("uses", pa.int64()),
        ("writers", pa.int64()),
        ("reference_uses", pa.int64()),
        ("reference_writers", pa.int64()),  # null for the background
        ("is_shown", pa.bool_()),  # on the page
        ("examples", pa.list_(_EXAMPLE)),  # only of those that are shown
    ]
)
_SUMMARY_KEY = b"summary"


class Size(BaseModel):
    essays: int | None = None
    writers: int | None = None
    words: int


class Comparison(BaseModel):
    l1: str
    reference: Reference
    against: str | None = None  # the one L1. Each pair is kept once.
    prompts: int = 0  # how many it was made within, or 0 if it took no account of prompts
    own: Size
    other: Size


Lists = tuple[Comparison, pd.DataFrame]  # with its entries


class Summary(BaseModel):
    l1s: dict[str, Size]
    comparisons: list[Comparison]
    kinds: list[Kind]  # those that were looked for
    has_prompts: bool = False
    has_function_word_list: bool = False  # or else the commonest words stand in
    has_general_text: bool = False
    is_format_1: bool = False


@dataclass(frozen=True)
class Usage:
    summary: Summary
    entries: pd.DataFrame  # of ENTRY_SCHEMA

    def write(self, file: Location) -> None:
        table = pa.Table.from_pandas(self.entries, ENTRY_SCHEMA, preserve_index=False)
        table = table.replace_schema_metadata({_SUMMARY_KEY: self.summary.model_dump_json()})
        with file.writing() as path:
            pq.write_table(table, path, compression="zstd")

    @classmethod
    def read(cls, file: Location) -> "Usage":
        table = pq.read_table(pa.BufferReader(file.read_bytes()))
        return cls(Summary.model_validate_json(table.schema.metadata[_SUMMARY_KEY]), table.to_pandas())

    def of_each_l1(self) -> list[Lists]:
        """Against the other L1s together, and against the background."""
        return [(each, self._entries_of(each)) for each in self.summary.comparisons if each.against is None]

    def _entries_of(self, comparison: Comparison) -> pd.DataFrame:
        return self.entries[self.entries["comparison"] == self.summary.comparisons.index(comparison)]

    def pairs(self, l1: str | None, against: str | None) -> list[Lists]:
        """A side that is not given is each other L1 in turn."""
        pairs = permutations(self.summary.l1s, 2)
        return [
            self._pair(one, other) for one, other in pairs if l1 in (None, one) and against in (None, other)
        ]

    def _pair(self, l1: str, against: str) -> Lists:
        """The comparison of two L1s, from the side of the first."""
        kept = next(each for each in self.summary.comparisons if {each.l1, each.against} == {l1, against})
        entries = self._entries_of(kept)
        if kept.l1 == l1:
            return kept, entries
        turned = entries.assign(
            direction=entries["direction"].map({"overused": "underused", "underused": "overused"}),
            ratio=(1 / entries["ratio"].where(entries["uses"] > 0)).mask(entries["reference_uses"] == 0, 0),
            uses=entries["reference_uses"],
            writers=entries["reference_writers"],
            reference_uses=entries["uses"],
            reference_writers=entries["writers"],
        )
        sides = {"l1": l1, "against": against, "own": kept.other, "other": kept.own}
        return kept.model_copy(update=sides), turned
