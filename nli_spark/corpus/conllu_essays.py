"""Essays in CoNLL-U. A label belongs to the sentence that it stands above, and so to that sentence's text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from nli_spark.corpus import text_files
from nli_spark.corpus.labels import label_key
from nli_spark.corpus.normal_form import longest_as_saved, too_long
from nli_spark.corpus.schema import Essay, UnreadableError
from nli_spark.corpus.text_files import LONG_LINE, WRONG_ENCODING, is_misread, read_lines

_NEW_DOCUMENT = re.compile(r"^#\s*newdoc(?:[\s_]*id\s*=(.*)|\b)", re.IGNORECASE)
_LABEL = re.compile(r"#\s*(l1|author|prompt|proficiency|fold|split)\s*=(.*)", re.IGNORECASE)


@dataclass
class _Heading:
    """The `# newdoc` and the labels since the last word, in any order."""

    line: int
    starts_document: bool = False
    id: str | None = None
    labels: list[tuple[str, str]] = field(default_factory=list)


class _Document:
    def __init__(self, heading: _Heading, max_characters: int) -> None:
        self._essay = Essay(form="conllu", id=heading.id, row=heading.line)
        self._max_characters = max_characters
        self._lines: list[str] = []
        self._characters = self._word_characters = 0
        self.take_labels(heading)

    def take_labels(self, heading: _Heading) -> None:
        for name, value in heading.labels:
            setattr(self._essay, name, getattr(self._essay, name) or value)
        self.check_labels(heading)

    def check_labels(self, heading: _Heading) -> None:
        """Labels further down may repeat the document's, and not change them."""
        changed = [
            name
            for name, value in heading.labels
            if label_key(value) != label_key(getattr(self._essay, name))
        ]
        if changed:
            self._essay.weight += 1
            self._refuse(
                f"its {changed[0]} changes near line {heading.line}, within one text. "
                "Start each text with # newdoc, and put its labels above its first word"
            )

    def add(self, line: str) -> None:
        self._characters += len(line)
        if line[:1].isdigit():
            self._word_characters += len(line.partition("\t")[2].partition("\t")[0])
        if line == LONG_LINE or self._characters > text_files.MAX_LINE_CHARACTERS:
            self._refuse(f"{text_files.long_line_problem()}, starting each text with # newdoc")
        elif self._word_characters > longest_as_saved(self._max_characters):
            self._refuse(too_long(self._max_characters))
        elif is_misread(line):
            self._refuse(WRONG_ENCODING)
        elif not self._essay.problem:
            self._lines.append(line)

    def essay(self) -> Essay:
        self._essay.text = "".join(self._lines)
        return self._essay

    def _refuse(self, problem: str) -> None:
        self._essay.problem = self._essay.problem or problem
        self._lines = []


def read_conllu(path: Path, encoding: str, max_characters: int) -> Iterator[Essay]:
    """An essay for each `# newdoc`. A file of one document is known by its name, as a text file is."""
    documents = _documents(read_lines(path, encoding), max_characters)
    first = list(islice(documents, 2))
    if len(first) == 1:
        first[0].id = first[0].row = None
    yield from chain(first, documents)


def _documents(lines: Iterator[str], max_characters: int) -> Iterator[Essay]:
    document, count = None, 0
    for heading, line in _headed_lines(lines):
        if heading and (heading.starts_document or document is None):
            if document:
                yield document.essay()
            document, count = _Document(heading, max_characters), count + 1
        elif heading and document:
            if line or count > 1:
                document.check_labels(heading)
            else:  # At the end of a file's only text, they can be of no other.
                document.take_labels(heading)
        if document:
            document.add(line)
    yield document.essay() if document else Essay(form="conllu", row=1)


def _headed_lines(lines: Iterator[str]) -> Iterator[tuple[_Heading | None, str]]:
    """Each other line, and with a word's line the heading above it. A heading with no word has no line."""
    heading: _Heading | None = _Heading(1)
    for number, marked_line in enumerate(lines, 1):
        if number == 1 and "\0" in marked_line:  # UTF-16, in which no line can be told
            raise UnreadableError(WRONG_ENCODING)
        line = marked_line.lstrip("\ufeff")  # where files were joined
        start, label = _NEW_DOCUMENT.match(line), _LABEL.match(line)
        if not (start or label):
            is_word = not (line.isspace() or line.startswith("#"))
            yield (heading if is_word else None), line
            heading = None if is_word else heading
            continue
        if heading and heading.starts_document and _is_of_the_next(heading, label):
            yield heading, ""
            heading = None
        heading = heading or _Heading(number)
        if start:
            heading.starts_document, heading.id, heading.line = True, start[1], number
        elif label:
            heading.labels.append((label[1].lower(), label[2]))
    if heading:
        yield heading, ""


def _is_of_the_next(heading: _Heading, label: re.Match[str] | None) -> bool:
    """Whether a second `# newdoc`, or a label's second value, shows that this document has no words."""
    if label is None:
        return True
    earlier = dict(heading.labels).get(label[1].lower())
    return earlier is not None and label_key(earlier) != label_key(label[2])
