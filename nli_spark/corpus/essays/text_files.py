"""Text from a file, never more of it at once than the stated limit."""

import codecs
import io
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

from nli_spark.corpus.compression import open_bytes
from nli_spark.corpus.essays.record import UnreadableError
from nli_spark.settings.corpus import EssaySettings

MAX_LINE_CHARACTERS = 50_000_000
# Two lone surrogates, which no valid text holds, mark faults so that each costs only its own row.
BAD_BYTES = "\udcff"
LONG_LINE = "\udcfe\n"
# A reader's problem for BAD_BYTES. `with_encoding_advice` words it, once the file's name is known.
WRONG_ENCODING = "it is in another encoding"

_MARK_BAD_BYTES = "nli-spark-mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: (BAD_BYTES, error.end))


def encoding_of(settings: EssaySettings, source: str) -> str:
    """The encoding that one file is read with. A pattern may leave out the folders at the path's start."""
    path = f"/{(settings.path or '').rstrip('/')}"
    if not path.endswith(f"/{source}"):
        path += f"/{source}"
    patterns = [
        pattern
        for pattern in settings.encodings
        if path.endswith(f"/{pattern}") or fnmatchcase(path, f"*/{pattern}")
    ]
    if not patterns:
        return settings.encoding
    most_exact = max(sorted(patterns), key=lambda pattern: len(pattern.replace("*", "").replace("?", "")))
    return settings.encodings[most_exact]


def with_encoding_advice(problem: str, settings: EssaySettings, source: str) -> str:
    if problem != WRONG_ENCODING:
        return problem
    return (
        f"it is not in the encoding {encoding_of(settings, source)}. Save the file as UTF-8, or give it "
        f"its own, such as cp1252 or utf-16: --file-encoding {shlex.quote(f'{source}=cp1252')} "
        "(--encoding would change every file's)"
    )


def decoded(content: bytes, encoding: str) -> str:
    return content.decode(encoding, _MARK_BAD_BYTES)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Every kind of line end reads as LF, and bytes that are not of the encoding as BAD_BYTES."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(open_bytes(path), encoding=codec, errors=_MARK_BAD_BYTES) as file:
            yield file
    except UnicodeError as error:  # UTF-16 without its byte order mark
        raise UnreadableError(WRONG_ENCODING) from error


def is_misread(text: str) -> bool:
    """UTF-16 that is read in another encoding may have no bad bytes, but it has NULs."""
    return BAD_BYTES in text or "\0" in text


def bounded_lines(file: TextIO) -> Iterator[str]:
    """A line past the limit is skipped, and LONG_LINE stands for it."""
    is_skipping = False
    while piece := file.readline(MAX_LINE_CHARACTERS + 1):
        is_long = len(piece) > MAX_LINE_CHARACTERS
        if not is_skipping:
            yield LONG_LINE if is_long else piece
        is_skipping = is_long and not piece.endswith("\n")


def long_line_problem() -> str:
    return f"it is longer than {MAX_LINE_CHARACTERS:,} characters. Remove or divide it"
