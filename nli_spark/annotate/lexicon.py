"""Lemmas and coarse tags for Spark NLP's tagger, looked up by word and tag in what its treebank had."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel

from nli_spark.annotate.schema import Layer
from nli_spark.corpus.treebank import Treebank
from nli_spark.storage.batches import with_nulls_filled

Key = TypeVar("Key", bound=Hashable)


class Lexicon(BaseModel):
    """Each table is by tag, then by word in lower case. An empty one means that the treebank lacked it."""

    usual_coarse_tags: dict[str, str] = {}
    coarse_tags: dict[str, dict[str, str]] = {}  # only those that are not the tag's usual one
    lemmas: dict[str, dict[str, str]] = {}

    @property
    def layers(self) -> frozenset[Layer]:
        tables: dict[Layer, object] = {"coarse_tags": self.usual_coarse_tags, "lemmas": self.lemmas}
        return frozenset(layer for layer, table in tables.items() if table)

    def coarse_tag(self, word: str, tag: str) -> str:
        return self.coarse_tags.get(tag, {}).get(word.lower()) or self.usual_coarse_tags.get(tag, "X")

    def lemma(self, word: str, tag: str) -> str:
        return self.lemmas.get(tag, {}).get(word.lower(), word)


@dataclass(frozen=True)
class LookUp:
    """The step after tagging that makes `layers` from a lexicon."""

    lexicon: Lexicon
    layers: frozenset[Layer]

    def fill(self, tagged: pa.RecordBatch) -> pa.RecordBatch:
        """Make its layers for the texts that bring none of their own."""
        entries = {"coarse_tags": self.lexicon.coarse_tag, "lemmas": self.lexicon.lemma}
        texts = list(zip(tagged["tokens"].to_pylist(), tagged["tags"].to_pylist(), strict=True))
        for layer in self.layers:
            tagged = with_nulls_filled(tagged, layer, [_entries(entries[layer], *text) for text in texts])
        return tagged


def _entries(entry: Callable[[str, str], str], tokens: list[Any], tags: list[Any]) -> list[list[str]]:
    return [list(map(entry, *sentence)) for sentence in zip(tokens, tags, strict=True)]


def learn_lexicon(treebank: Treebank) -> Lexicon:
    flat = {name: list(chain.from_iterable(column)) for name, column in treebank.columns.items()}
    keys = [(tag, word.lower()) for tag, word in zip(flat["tags"], flat["tokens"], strict=True)]
    lexicon = Lexicon()
    if "coarse_tags" in flat:
        lexicon.usual_coarse_tags = _commonest(flat["tags"], flat["coarse_tags"])
        for (tag, word), coarse_tag in _commonest(keys, flat["coarse_tags"]).items():
            if coarse_tag != lexicon.usual_coarse_tags[tag]:
                lexicon.coarse_tags.setdefault(tag, {})[word] = coarse_tag
    if "lemmas" in flat:
        for (tag, word), lemma in _commonest(keys, flat["lemmas"]).items():
            lexicon.lemmas.setdefault(tag, {})[word] = lemma
    return lexicon


def _commonest(keys: Iterable[Key], values: Iterable[str]) -> dict[Key, str]:
    counts: dict[Key, Counter[str]] = defaultdict(Counter)
    for key, value in zip(keys, values, strict=True):
        counts[key][value] += 1
    return {key: counter.most_common(1)[0][0] for key, counter in counts.items()}
