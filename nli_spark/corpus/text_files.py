"""Text from a file, never more of it at once than the stated limit."""

import codecs
import io
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

from nli_spark.corpus.compression import READ_ERRORS, content_ending, open_bytes
from nli_spark.corpus.schema import UnreadableError
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Entry

MAX_LINE_CHARACTERS = 50_000_000
FILE_ERRORS = (UnreadableError, *READ_ERRORS)
# Two lone surrogates, which no valid text holds, mark faults so that each costs only its own row.
BAD_BYTES = "\udcff"
LONG_LINE = "\udcfe\n"
# A reader's problem for BAD_BYTES. `with_encoding_advice` words it, once the file's name is known.
WRONG_ENCODING = "it is in another encoding"

MARK_BAD_BYTES = "nli-spark-mark"
codecs.register_error(MARK_BAD_BYTES, lambda error: (BAD_BYTES, error.end))


def is_loose(name: str) -> bool:
    """Whether a file's ending is that of a text, and not of a table."""
    return content_ending(name) in (".txt", ".conllu")


def file_id(name: str) -> str:
    """The id of a file that is one essay: its path without the ending."""
    return re.sub(r"(?is)(.*)\.(txt|conllu).*", r"\1", name) if is_loose(name) else name


def encoding_of(settings: EssaySettings, path: str) -> str:
    """The encoding that one file is read with. A pattern may leave out the folders at the path's start."""
    patterns = [
        pattern
        for pattern in sorted(settings.encodings)
        if f"/{path}".endswith(f"/{pattern}") or fnmatchcase(f"/{path}", f"*/{pattern}")
    ]
    if not patterns:
        return settings.encoding
    most_exact = max(patterns, key=lambda pattern: len(pattern.replace("*", "").replace("?", "")))
    return settings.encodings[most_exact]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Every kind of line end reads as LF, and bytes that are not of the encoding as BAD_BYTES."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(open_bytes(path), encoding=codec, errors=MARK_BAD_BYTES) as file:
            yield file
    except UnicodeError as error:  # UTF-16 without its byte order mark
        raise UnreadableError(WRONG_ENCODING) from error


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line with its LF. A line past the limit is skipped, and LONG_LINE stands for it."""
    with open_text(path, encoding) as file:
        is_skipping = False
        while piece := file.readline(MAX_LINE_CHARACTERS + 1):
            is_long = len(piece) > MAX_LINE_CHARACTERS
            if not is_skipping:
                yield LONG_LINE if is_long else piece
            is_skipping = is_long and not piece.endswith("\n")


@contextmanager
def reading_whole(entry: Entry, encoding: str) -> Iterator[Path]:
    """The local path of a file that is needed whole. Any fault in reading it raises an UnreadableError."""
    try:
        if problem := entry_problem(entry):
            raise UnreadableError(problem)
        with entry.location.reading() as path:
            yield path
    except FILE_ERRORS as error:
        problem = with_encoding_advice(file_problem(error), encoding, entry.location.name)
        raise UnreadableError(problem) from error


def is_misread(text: str) -> bool:
    """UTF-16 that is read in another encoding may have no bad bytes, but it has NULs."""
    return BAD_BYTES in text or "\0" in text


def line_problem(line: str) -> str | None:
    """Why one of `read_lines` cannot be used."""
    if line == LONG_LINE:
        return long_line_problem()
    return WRONG_ENCODING if is_misread(line) else None


def long_line_problem() -> str:
    return f"it is longer than {MAX_LINE_CHARACTERS:,} characters. Remove or divide it"


def entry_problem(entry: Entry) -> str | None:
    """Why a listed file must not be opened. A named pipe would wait for ever."""
    if entry.is_dir:
        return "the folder cannot be listed. Check its permissions"
    if entry.size == 0 and entry.location.is_local:
        path = Path(entry.location.uri)
        if path.exists() and not path.is_file():
            return "it is a pipe, a socket or a device, and not a file. Move it"
    return None


def file_problem(error: Exception) -> str:
    """The cause and the remedy for one of FILE_ERRORS."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "the file is missing. Unpack or copy it again"
    cause = " ".join(str(getattr(error, "strerror", None) or error).split())
    return f"it cannot be read ({cause}). Check its permissions, and that it is whole"


def with_encoding_advice(problem: str, encoding: str, name: str) -> str:
    if problem != WRONG_ENCODING:
        return problem
    return (
        f"it is not in the encoding {encoding}. Save the file as UTF-8, or give it its own, such as cp1252 "
        f"or utf-16: --file-encoding {shlex.quote(f'{name}=cp1252')} (--encoding would change every file's)"
    )
