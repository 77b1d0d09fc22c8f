"""Answers as `identify` prints them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nli_spark.corpus.labels import label_key
from nli_spark.corpus.schema import UNDETERMINED
from nli_spark.progress import counted

# A row of VERDICT_SCHEMA with `id` and `author`, or of WRITER_SCHEMA. An unread text has only a `reason`.
Answer = Mapping[str, Any]
_JSON_KEYS = ("id", "predicted", "reason", "best_guess", "probability", "top", "probabilities")


def label_lines(texts: Iterable[Answer]) -> Iterator[str]:
    return (text.get("best_guess") or UNDETERMINED for text in texts)


def plain_lines(texts: Iterable[Answer], writers: Sequence[Answer]) -> Iterator[str]:
    """A line for each text. Where anyone wrote several, an empty line and one for each writer follow."""
    yield from (_line(text["id"], text) for text in texts)
    if any(writer["texts"] > 1 for writer in writers):
        yield ""
        for writer in writers:
            yield _line(f"writer {writer['author']} ({counted(writer['texts'], 'text')})", writer)


def json_lines(texts: Iterable[Answer], writers: Iterable[Answer]) -> Iterator[str]:
    """An object for each text. If the text has an author, `writer` holds the answer for all their texts."""
    by_author = {label_key(writer["author"]): writer for writer in writers}
    for text in texts:
        shown = {key: text.get(key) for key in _JSON_KEYS} | {"top": text.get("top", [])}
        writer = by_author.get(label_key(text["author"]))
        yield json.dumps(shown | {"writer": writer} if writer else shown)


def _line(name: str | None, answer: Answer) -> str:
    """The name if there is one, the answer, and the three most probable L1s, with tabs between them."""
    if "predicted" in answer:
        top = ", ".join(f"{label} {answer['probabilities'][label]:.2f}" for label in answer["top"])
        reason = f" ({answer['reason']})" if answer["reason"] else ""
        cells = [name, answer["predicted"] + reason, top]
    else:
        cells = [name, f"not read: {answer['reason']}"]
    # An id comes from a user's file, and must not steer the terminal.
    return "\t".join(printable(cell) for cell in cells if cell is not None)


def printable(text: str) -> str:
    """With a space for each line break or other control character. Persian needs the joiners."""
    return "".join(each if each.isprintable() or each in "\u200c\u200d" else " " for each in text)
