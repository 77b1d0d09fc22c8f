"""Text as the annotators take it: in passages of bounded length."""

import re
from collections.abc import Iterator

MAX_PASSAGE_CHARACTERS = 5_000

# Control characters and spaces of no width part words, as every other space does.
_INVISIBLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u200b\ufeff]")


def split_lines(text: str) -> list[list[str]]:
    """Each line's words between spaces. An empty line has none."""
    return [line.split() for line in _INVISIBLE.sub(" ", text).split("\n")]


def passages(text: str) -> list[str]:
    """Stretches that no sentence crosses, with single spaces between their words.

    A line break ends one, unless the next line goes on in lower case, as wrapped text does.
    """
    paragraphs: list[list[str]] = [[]]
    for words in split_lines(text):
        if not words or not words[0][0].islower():
            paragraphs.append([])
        paragraphs[-1] += words
    return [passage for words in paragraphs if words for passage in _bounded(" ".join(words))]


def _bounded(paragraph: str) -> Iterator[str]:
    start = 0
    while len(paragraph) - start > MAX_PASSAGE_CHARACTERS:
        window = paragraph[start : start + MAX_PASSAGE_CHARACTERS]
        length = window.rfind(". ") + 1 or window.rfind(" ") + 1 or len(window)
        yield window[:length].rstrip()
        start += length
        start += paragraph[start] == " "
    yield paragraph[start:]
