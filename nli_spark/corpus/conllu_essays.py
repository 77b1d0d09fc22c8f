"""Essays in CoNLL-U. A label belongs to the sentence that it stands above, and so to that sentence's text."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from nli_spark.corpus import text_files
from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import METADATA, Essay, Labels, UnreadableError, longest_as_saved, too_long
from nli_spark.corpus.text_files import LONG_LINE, WRONG_ENCODING, line_problem, read_lines

_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:[\s_]*id\s*=(.*)|\b)", re.IGNORECASE)
_LABEL = re.compile(rf"#\s*({'|'.join(METADATA)})\s*=(.*)", re.IGNORECASE)


def read_conllu(path: Path, encoding: str, max_characters: int) -> Iterator[Essay]:
    """An essay for each `# newdoc`. A file of one document is known by its name, as a text file is."""
    essays = _essays(read_lines(path, encoding), max_characters)
    first = list(islice(essays, 2))
    if len(first) == 1:
        first[0].id = first[0].row = None
    yield from chain(first, essays)


class _Document:
    def __init__(self, heading: Labels, max_characters: int) -> None:
        self._essay = Essay(form="conllu", id=heading.get("id"), row=heading.get("row", 1))
        self._max_characters = max_characters
        self._lines: list[str] = []
        self._characters = self._word_characters = 0

    def add_labels(self, heading: Labels, line_number: int) -> None:
        """Below the first word, labels may repeat the document's, and not change them."""
        for name in (name for name in METADATA if name in heading):
            if not self._word_characters and getattr(self._essay, name) is None:
                setattr(self._essay, name, heading[name])
            elif label_key(heading[name]) != label_key(getattr(self._essay, name)):
                self._essay.weight += 1
                self._essay.problem = self._essay.problem or (
                    f"its {name} changes near line {line_number}, within one text. "
                    "Start each text with # newdoc, and put its labels above its first word"
                )
                return

    def add_line(self, line: str) -> None:
        self._characters += len(line)
        if line[:1].isdigit():
            self._word_characters += len(line.partition("\t")[2].partition("\t")[0])
        if line == LONG_LINE or self._characters > text_files.MAX_LINE_CHARACTERS:
            self._essay.problem = f"{text_files.long_line_problem()}, starting each text with # newdoc"
        elif self._word_characters > longest_as_saved(self._max_characters):
            self._essay.problem = too_long(self._max_characters)
        self._essay.problem = self._essay.problem or line_problem(line)
        if not self._essay.problem:
            self._lines.append(line)

    def essay(self) -> Essay:
        self._essay.text = "".join(self._lines)
        return self._essay


def _essays(lines: Iterator[str], max_characters: int) -> Iterator[Essay]:
    """A heading is `# newdoc` and labels, in any order. It ends at a word, or where one of them recurs."""
    document = None
    heading: Labels = {}
    # An empty line after the last ends a heading that has no words below it.
    for number, marked_line in enumerate(chain(lines, [""]), 1):
        if number == 1 and "\0" in marked_line:  # UTF-16, in which no line can be told
            raise UnreadableError(WRONG_ENCODING)
        line = marked_line.lstrip("\ufeff")  # where files were joined
        given = _heading_of(line, number)
        if given.keys() & heading or not (line.isspace() or line.startswith("#")):
            if document and "id" in heading:
                yield document.essay()
            if not document or "id" in heading:
                document = _Document(heading, max_characters)
            document.add_labels(heading, number)
            heading = {}
        heading |= given
        if document and not given:
            document.add_line(line)
    if document:
        yield document.essay()


def _heading_of(line: str, number: int) -> Labels:
    if start := _NEW_DOCUMENT.match(line):
        return {"id": start[1], "row": number}
    label = _LABEL.match(line)
    return {label[1].lower(): label[2]} if label else {}
