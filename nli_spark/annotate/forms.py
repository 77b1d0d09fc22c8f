"""The first step of every annotator: a text in any form becomes plain text, and the layers that it brings."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nli_spark.annotate.batches import in_slices
from nli_spark.annotate.masking import Masker, masked
from nli_spark.annotate.plain_text import passages, split_lines
from nli_spark.annotate.schema import ANNOTATION_FIELDS
from nli_spark.corpus.normal_form import normalised
from nli_spark.corpus.treebank import parse_conllu

# The raw text that is still to be split. It is null where the tokens are given.
PASSAGES = "_passages"
_MADE = pa.schema([("text", pa.string()), *ANNOTATION_FIELDS, (PASSAGES, pa.list_(pa.string()))])


def read_forms(texts: DataFrame, masker: Masker | None, *, split: bool) -> DataFrame:
    """Add the annotation's columns, and `PASSAGES` if the texts are to be `split`."""
    kept = [field for field in texts.schema if field.name not in _MADE.names]

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in in_slices(batches):
            rows = batch.select(["id", "text", "form"]).to_pylist()
            made = pa.RecordBatch.from_pylist([_read(row, masker, split) for row in rows], _MADE)
            names = [field.name for field in kept]
            yield pa.record_batch([*batch.select(names).columns, *made.columns], [*names, *_MADE.names])

    return texts.mapInArrow(read, StructType([*kept, *from_arrow_schema(_MADE)]))


def _read(row: dict[str, Any], masker: Masker | None, split: bool) -> dict[str, Any]:
    text = normalised(row["text"] or "")
    columns: dict[str, Any] = {}
    if row["form"] == "conllu":
        given = parse_conllu(text, f"The text {row['id']!r}")
        text, columns = given.text, given.columns
    if masker:
        names = masker.names_in(text)
        text = masked(text, names)
        columns |= _masked_words(columns, names)
    if row["form"] == "tokenized":
        columns["tokens"] = [words for words in split_lines(text) if words]
    if split and not columns:
        columns[PASSAGES] = passages(text)
    return {"text": text, **columns}


def _masked_words(columns: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    if "tokens" not in columns:
        return {}
    tokens = [[masked(word, names) for word in sentence] for sentence in columns["tokens"]]
    if "lemmas" not in columns:
        return {"tokens": tokens}
    lemmas = [
        [lemma if new == old else new for old, new, lemma in zip(*sentence, strict=True)]
        for sentence in zip(columns["tokens"], tokens, columns["lemmas"], strict=True)
    ]
    return {"tokens": tokens, "lemmas": lemmas}
