"""Compressed files, told by their endings."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

# What reading a damaged or cut-off file raises.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def ending(name: str) -> str:
    """The last suffix, in lower case. Unlike pathlib's, it costs little for each of 100,000 files."""
    _, dot, suffix = name.rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def content_ending(name: str) -> str:
    """The suffix before that of the compression: .csv for essays.csv.gz."""
    last = ending(name)
    return ending(name[: -len(last)]) if last in _OPENERS else last


def open_bytes(path: Path) -> BinaryIO:
    opener = _OPENERS.get(ending(path.name))
    return opener(path) if opener else path.open("rb")
