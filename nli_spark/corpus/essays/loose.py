"""Files that are essays themselves: plain text and CoNLL-U."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.corpus.essays.text_files import MAX_LINE_CHARACTERS, bounded_lines, open_text
from nli_spark.runtime.settings.corpus import EssaySettings

_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s*id\s*=(.*))?")
_METADATA = re.compile(r"#\s*(l1|author|prompt|proficiency|fold|split)\s*=(.*)", re.IGNORECASE)


def read_text(path: Path, settings: EssaySettings) -> str:
    """The whole text, or enough of it to show that it is too long."""
    with open_text(path, settings.encoding) as file:
        # Composing accents and stripping the ends can still shorten it.
        most = 4 * settings.max_characters + 1000
        text = file.read(most)
        if len(text) == most:
            raise UnreadableError(too_long(settings))
        return text


def too_long(settings: EssaySettings) -> str:
    return (
        f"the text is longer than {settings.max_characters:,} characters. "
        "Divide it, or raise essays.max_characters"
    )


def read_conllu(path: Path, settings: EssaySettings) -> Iterator[Essay]:
    """An essay for each `# newdoc`. A file of one document is known by its name, as a text file is."""
    documents = _documents(path, settings.encoding)
    first = list(islice(documents, 2))
    if len(first) == 1:
        first[0].id = first[0].row = None
    yield from chain(first, documents)


def _documents(path: Path, encoding: str) -> Iterator[Essay]:
    essay, lines, size, has_words = Essay(form="conllu", row=1), list[str](), 0, False
    with open_text(path, encoding) as file:
        for number, line in enumerate(bounded_lines(file), 1):
            if start := _NEW_DOCUMENT.match(line):
                if has_words or essay.id:
                    essay.text = "".join(lines)
                    yield essay
                    essay, lines, size, has_words = Essay(form="conllu"), [], 0, False
                essay.id, essay.row = start[1], number
            elif field := _METADATA.match(line):
                setattr(essay, field[1].lower(), field[2])
            else:
                lines.append(line)
                size += len(line)
                has_words = has_words or not (line.isspace() or line.startswith("#"))
            if size > MAX_LINE_CHARACTERS:
                raise UnreadableError(
                    f"a document has over {MAX_LINE_CHARACTERS:,} characters. Start each essay with # newdoc"
                )
    essay.text = "".join(lines)
    yield essay
