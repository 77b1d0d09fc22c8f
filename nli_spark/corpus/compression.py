"""Compressed files."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from nli_spark.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What reading a damaged or cut-off file raises.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
KENLM_BINARY_START = b"mmap lm http://kheafield.com/code"
_LONG_WINDOWS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # for `zstd --long=31`
# By ending: how such a file starts, and how it is opened.
_CODECS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    ".gz": (rb"\x1f\x8b", gzip.open),
    ".bz2": (rb"BZh[1-9]1AY&SY", bz2.open),
    ".xz": (rb"\xfd7zXZ\0", lzma.open),
    ".zst": (rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18", lambda file: zstd.open(file, options=_LONG_WINDOWS)),
}


def ending(name: str) -> str:
    """The last suffix, in lower case. Unlike pathlib's, it costs little for each of 100,000 files."""
    _, dot, suffix = name.rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def content_ending(name: str) -> str:
    """The suffix before that of the compression: .csv for essays.csv.gz."""
    return ending(name[: -len(ending(name))]) if is_compressed(name) else ending(name)


def is_compressed(name: str) -> bool:
    return ending(name) in _CODECS


def open_bytes(path: Path) -> BinaryIO:
    """A file's content, unpacked as its name says."""
    return _CODECS[ending(path.name)][1](path) if is_compressed(path.name) else path.open("rb")


def open_unpacked(path: Path) -> BinaryIO:
    """The same by its first bytes, for a file that may have lost its name on the way to a worker."""
    with path.open("rb") as file:
        start = file.read(16)
    openers = [opener for magic, opener in _CODECS.values() if re.match(magic, start)]
    return openers[0](path) if openers else path.open("rb")


def damaged(name: object, cause: object) -> InputError:
    return InputError(f"{name} is cut short or cannot be read ({cause}). Download or copy it again.")
