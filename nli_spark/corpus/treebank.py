"""CoNLL-U, as a treebank to train on and as essays that are already annotated."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import conllu
from conllu.exceptions import ParseException

from nli_spark.corpus.schema import normalised
from nli_spark.errors import InputError
from nli_spark.storage.location import Location

_FIELDS = {"id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"}
_ABSENT = "_"
# Taking these columns apart would double the library's time.
_LEFT_AS_TEXT: dict[str, Any] = dict.fromkeys(("feats", "deps", "misc"), lambda cells, at: cells[at])


@dataclass(frozen=True)
class Treebank:
    text: str  # a sentence a line, spaced as it was written
    columns: dict[str, list[list[Any]]]  # the columns of the annotated table that it has


def read_treebank(file: Location) -> Treebank:
    try:
        content = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 at byte {error.start}. Save the treebank as UTF-8.") from error
    treebank = parse_conllu(content, str(file))
    if "tags" not in treebank.columns:
        raise InputError(
            f"{file} has no tagged words. Give a CoNLL-U file with its UPOS or XPOS column filled."
        )
    words = list(chain.from_iterable(treebank.columns["tokens"]))
    if words.count(_ABSENT) > len(words) / 2:
        raise InputError(
            f"{file} has no words: its FORM column holds `_`, as in treebanks whose text is licensed "
            "separately. Merge the text in as its README says, or give another --treebank."
        )
    return treebank


def parse_conllu(content: str, name: str) -> Treebank:
    """Read the syntactic words. Ranges such as 2-3 only give the text, and empty nodes are left out."""
    lines, sentences = [], []
    for rows in _sentences(normalised(content), name):
        lines.append(_written(rows))
        sentences.append([row for row in rows if isinstance(row["id"], int)])

    def column(*fields: str) -> list[list[Any]]:
        """The first of these fields that each word has."""
        return [[next(filter(_given, map(word.get, fields)), _ABSENT) for word in own] for own in sentences]

    def has(field: str) -> bool:
        return any(_given(word[field]) for sentence in sentences for word in sentence)

    columns = {"tokens": column("form")}
    if has("xpos") or has("upos"):
        columns["tags"] = column("xpos", "upos")
    if has("upos"):
        columns["coarse_tags"] = column("upos")
    if has("lemma"):
        columns["lemmas"] = column("lemma", "form")
    if has("head"):
        columns |= {"heads": column("head"), "relations": column("deprel")}
        for number, heads in enumerate(columns["heads"], 1):
            if not all(head != _ABSENT and 0 <= head <= len(heads) for head in heads):
                raise _malformed(name, number, "a HEAD is missing or lies outside the sentence")
    return Treebank("\n".join(lines), columns)


def written_text(text: str, form: str) -> str:
    """What the writer wrote, of an essay in any form."""
    return parse_conllu(text, "it").text if form == "conllu" else text


def _sentences(content: str, name: str) -> Iterator[conllu.TokenList]:
    number = 1
    try:
        for rows in conllu.parse_incr(io.StringIO(_with_single_spaces(content)), field_parsers=_LEFT_AS_TEXT):
            if any(row.keys() != _FIELDS or not row["form"] or row["id"] is None for row in rows):
                raise ParseException
            ids = [row["id"] for row in rows if isinstance(row["id"], int)]
            if ids != list(range(1, len(ids) + 1)):
                raise _malformed(name, number, "its words are not numbered 1, 2, 3")
            if ids:
                yield rows
                number += 1
    except ParseException:
        # The library's message would quote the text.
        cause = "a line is not ten columns between tabs, with a numeric ID and HEAD"
        raise _malformed(name, number, cause) from None


def _with_single_spaces(content: str) -> str:
    """The library takes two spaces for a tab, though a token or a lemma may hold them."""
    if "  " not in content:
        return content
    return re.sub(r"(?m)^(?:[^\t\n]*\t){9}.*", lambda row: re.sub(" +", " ", row[0]), content)


def _written(rows: conllu.TokenList) -> str:
    """A sentence's text. A range stands for the words that it covers."""
    parts, covered = [], 0
    for row in rows:
        first, kind, last = row["id"] if isinstance(row["id"], tuple) else (row["id"], "-", row["id"])
        if kind == "-" and first > covered:
            parts += [row["form"], "" if "SpaceAfter=No" in row["misc"].split("|") else " "]
            covered = last
    return "".join(parts[:-1])


def _given(value: Any) -> bool:
    return value not in (None, "", _ABSENT)


def _malformed(name: str, sentence: int, cause: str) -> InputError:
    return InputError(f"{name} is not valid CoNLL-U: in sentence {sentence}, {cause}. Correct that sentence.")
