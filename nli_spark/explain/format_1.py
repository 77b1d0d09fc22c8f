"""The usage.json of a model of format 1: 20 word n-grams in each list, by G², with no account of prompts."""

from typing import Any

import pyarrow as pa

from nli_spark.explain.records import ENTRY_SCHEMA, Comparison, Size, Summary, Usage


def usage_of_format_1(stored: dict[str, Any]) -> Usage:
    l1s = {l1["l1"]: Size.model_validate(l1) for l1 in stored["l1s"]}
    comparisons: list[Comparison] = []
    entries = []
    for l1 in stored["l1s"]:
        for ranking in l1["rankings"]:
            own, other = l1s[l1["l1"]], Size(words=ranking["reference_words"])
            comparison = Comparison(l1=l1["l1"], reference=ranking["reference"], own=own, other=other)
            if comparison not in comparisons:
                comparisons.append(comparison)
            shared = {"comparison": comparisons.index(comparison), "direction": ranking["direction"]}
            entries += [
                {**entry, **shared, "kind": "words", "is_shown": True} for entry in ranking["entries"]
            ]
    summary = Summary(l1s=l1s, comparisons=comparisons, kinds=["words"], is_format_1=True)
    return Usage(summary, pa.Table.from_pylist(entries, ENTRY_SCHEMA).to_pandas())
