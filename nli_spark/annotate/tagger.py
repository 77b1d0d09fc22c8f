"""Spark NLP's part-of-speech tagger, read from its folder and applied in Python, with no JVM.

A folder holds a saved PerceptronModel. One that was trained here also has the same weights as JSON, which is
far quicker to read, and a lexicon of lemmas and coarse tags.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import pyarrow as pa
from pydantic import BaseModel

from nli_spark.annotate.java_objects import read_perceptron
from nli_spark.corpus.schema import Layer
from nli_spark.corpus.treebank import Treebank
from nli_spark.errors import ModelError
from nli_spark.storage.batches import with_nulls_filled
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location

TAGGER_CLASS = "com.johnsnowlabs.nlp.annotators.pos.perceptron.PerceptronModel"
LEXICON_NAME = "lexicon.json"
WEIGHTS_NAME = "weights.json"
# Treebanks have few of these quotes, so the tagger is shown plain ones.
RARE_QUOTES, PLAIN_QUOTES = "’´`‘“”", "''''\"\""
_TO_PLAIN_QUOTES = str.maketrans(RARE_QUOTES, PLAIN_QUOTES)


@dataclass(frozen=True)
class Perceptron:
    """An averaged perceptron (Collins 2002) that tags from left to right, with Spark NLP's features."""

    tags: list[str]
    unambiguous: dict[str, str]  # the tags of frequent words that have only one, by the word in lower case
    weights: dict[str, dict[str, float]]  # by feature, then by tag

    def tag(self, sentence: list[str]) -> list[str]:
        words = [word if word.isalpha() else word.translate(_TO_PLAIN_QUOTES) for word in sentence]
        context = ["-START-", "-START2-", *map(_word_class, words), "-END-", "-END2-"]
        tags = ["-START2-", "-START-"]
        for place, word in enumerate(words):
            tag = self.unambiguous.get(word.lower())
            tags.append(tag or self._best_tag(_features(word, context[place : place + 5], *tags[-2:])))
        return tags[2:]

    def save(self, folder: Location) -> None:
        (folder / WEIGHTS_NAME).write_text(json.dumps(vars(self), sort_keys=True))

    def _best_tag(self, features: list[str]) -> str:
        """A tie goes to the tag that is last in the alphabet."""
        scores = dict.fromkeys(self.tags, 0.0)
        for feature in features:
            for tag, weight in self.weights.get(feature, {}).items():
                scores[tag] += weight
        return max(zip(scores.values(), scores, strict=True))[1]


def _features(word: str, context: list[str], tag_two_before: str, tag_before: str) -> list[str]:
    two_before, before, own, after, two_after = context
    return [
        "bias",
        f"i suffix {_java_slice(word, -3, None)}",
        f"i pref1 {_java_slice(word, 0, 1)}",
        f"i-1 tag {tag_before}",
        f"i-2 tag {tag_two_before}",
        f"i tag+i-2 tag {tag_before} {tag_two_before}",
        f"i word {own}",
        f"i-1 tag+i word {tag_before} {own}",
        f"i-1 word {before}",
        f"i-1 suffix {_java_slice(before, -3, None)}",
        f"i-2 word {two_before}",
        f"i+1 word {after}",
        f"i+1 suffix {_java_slice(after, -3, None)}",
        f"i+2 word {two_after}",
    ]


def _word_class(word: str) -> str:
    if "-" in word and word[0] != "-":
        return "!HYPEN"  # as Spark NLP spells it
    if word[0].isdecimal() and word[0] <= "\uffff":
        return "!YEAR" if len(word) == 4 and word.isdecimal() else "!DIGITS"
    return word.lower()


def _java_slice(word: str, start: int, end: int | None) -> str:
    """`word[start:end]` in UTF-16's units, as Java counts: an emoji is two."""
    if word.isascii():
        return word[start:end]
    return word.encode("utf-16-le")[2 * start : end and 2 * end].decode("utf-16-le", "surrogatepass")


class Lexicon(BaseModel):
    """What a treebank says of its words, by tag and then by word in lower case. Empty where it has none."""

    usual_coarse_tags: dict[str, str] = {}  # by tag alone
    coarse_tags: dict[str, dict[str, str]] = {}  # only those that are not the tag's usual one
    lemmas: dict[str, dict[str, str]] = {}

    @classmethod
    def learn(cls, treebank: Treebank) -> Self:
        flat = {name: list(chain.from_iterable(column)) for name, column in treebank.columns.items()}
        keys = [(tag, word.lower()) for tag, word in zip(flat["tags"], flat["tokens"], strict=True)]
        lexicon = cls()
        if "coarse_tags" in flat:
            lexicon.usual_coarse_tags = _commonest(flat["tags"], flat["coarse_tags"])
            for (tag, word), coarse_tag in _commonest(keys, flat["coarse_tags"]).items():
                if coarse_tag != lexicon.usual_coarse_tags[tag]:
                    lexicon.coarse_tags.setdefault(tag, {})[word] = coarse_tag
        if "lemmas" in flat:
            for (tag, word), lemma in _commonest(keys, flat["lemmas"]).items():
                lexicon.lemmas.setdefault(tag, {})[word] = lemma
        return lexicon

    @property
    def layers(self) -> set[Layer]:
        tables: dict[Layer, Any] = {"coarse_tags": self.usual_coarse_tags, "lemmas": self.lemmas}
        return {layer for layer, table in tables.items() if table}

    def save(self, folder: Location) -> None:
        (folder / LEXICON_NAME).write_text(self.model_dump_json())

    def coarse_tag(self, word: str, tag: str) -> str:
        return self.coarse_tags.get(tag, {}).get(word.lower()) or self.usual_coarse_tags.get(tag, "X")

    def lemma(self, word: str, tag: str) -> str:
        return self.lemmas.get(tag, {}).get(word.lower(), word)


def _commonest(keys: Iterable[Any], values: Iterable[str]) -> dict[Any, str]:
    counts: dict[Any, Counter[str]] = defaultdict(Counter)
    for key, value in zip(keys, values, strict=True):
        counts[key][value] += 1
    return {key: counter.most_common(1)[0][0] for key, counter in counts.items()}


@dataclass(frozen=True)
class Tagger:
    """A tagger's folder, read whole, so that it can be sent to tasks."""

    folder: Location
    version: str  # of the Spark NLP that its training essays were tagged for
    fingerprint: str
    perceptron: Perceptron = field(compare=False, repr=False)
    lexicon: Lexicon = field(compare=False, repr=False)

    @classmethod
    def open(cls, folder: Location, version: str) -> Self:
        metadata = folder / "metadata/part-00000"
        if not metadata.exists() or f'"{TAGGER_CLASS}"'.encode() not in metadata.read_bytes():
            raise ModelError(
                f"{folder} is no Spark NLP tagger: its metadata names no PerceptronModel. "
                "Give the folder of a saved one, which holds metadata/ and fields/."
            )
        weights, lexicon = folder / WEIGHTS_NAME, folder / LEXICON_NAME
        try:
            if weights.exists():
                tables = weights.read_json()
            else:
                tables = read_perceptron([file.read_bytes() for file in _files(folder / "fields/POS Model")])
            words = Lexicon.model_validate_json(lexicon.read_bytes()) if lexicon.exists() else Lexicon()
            content = fingerprint([checksum(file) for file in _files(folder)])
            return cls(folder, version, content, Perceptron(**tables), words)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ModelError(f"The tagger in {folder} is damaged. Copy it, or train it, again.") from error

    def fill(self, texts: pa.RecordBatch, layers: frozenset[Layer]) -> pa.RecordBatch:
        """Tokenized texts, with tags and the other `layers` made for each text that lacks them."""
        tokens, tags = texts["tokens"].to_pylist(), texts["tags"].to_pylist()
        if None in tags:
            tags = [
                own or list(map(self.perceptron.tag, text)) for text, own in zip(tokens, tags, strict=True)
            ]
            texts = with_nulls_filled(texts, "tags", tags)
        entries = {"coarse_tags": self.lexicon.coarse_tag, "lemmas": self.lexicon.lemma}
        for layer in entries.keys() & layers:
            column = [_looked_up(entries[layer], *text) for text in zip(tokens, tags, strict=True)]
            texts = with_nulls_filled(texts, layer, column)
        return texts

    def save(self, folder: Location) -> None:
        for file in _files(self.folder):
            file.copy_to(folder / file.relative_to(self.folder))
        self.perceptron.save(folder)


def _looked_up(entry: Callable[[str, str], str], tokens: list[Any], tags: list[Any]) -> list[list[str]]:
    return [list(map(entry, *sentence)) for sentence in zip(tokens, tags, strict=True)]


def _files(folder: Location) -> list[Location]:
    """Without the checksums and markers that Hadoop leaves, and without our copy of the weights."""
    found = [entry.location for entry in folder.walk()]
    return [file for file in found if not file.name.startswith((".", "_", WEIGHTS_NAME))]
