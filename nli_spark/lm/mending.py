"""ARPA files as other toolkits and editors leave them, rewritten as KenLM wants them."""

import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from nli_spark.corpus.compression import READ_ERRORS, open_bytes
from nli_spark.errors import ModelError
from nli_spark.lm.arpa import headings

_GZIP_MAGIC = b"\x1f\x8b"
_COUNT = re.compile(rb"ngram\s+\d+\s*=\s*(\d+)")
_FIELD = re.compile(rb"[^ \t]+")
_REMEDY = "Copy or build it again."

Lines = Iterator[tuple[int, bytes]]  # those that are not blank, with their numbers


def mend_arpa(source: Path, target: Path, name: str) -> int:
    """Write the same model with LF and tabs, and with nothing that KenLM refuses. Returns its order.

    `source` may be compressed. `name` is for messages, which quote no words, as those may be an essay's.
    """
    try:
        with _opened(source) as content, target.open("wb") as mended:
            stripped = (line.strip(b" \t\r\n") for line in content)
            lines = ((number, line) for number, line in enumerate(stripped, start=1) if line)
            counts = _read_counts(lines, name)
            *titles, closing = headings(counts)
            for order, title in enumerate(titles, start=1):
                mended.write(title)
                mended.writelines(_section(lines, order, counts, name))
            mended.write(closing)
    except READ_ERRORS as error:
        # Only the system's own errors have a number, and a full disk is no fault of the file.
        if getattr(error, "errno", None):
            raise
        raise ModelError(f"{name} is cut short or cannot be unpacked. {_REMEDY}") from error
    return len(counts)


def _opened(path: Path) -> BinaryIO | gzip.GzipFile:
    # A model that was shipped to a worker has lost its name.
    with path.open("rb") as content:
        is_gzip = content.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return gzip.open(path) if is_gzip else io.BufferedReader(open_bytes(path))  # type: ignore[type-var]


def _read_counts(lines: Lines, name: str) -> list[int]:
    counts: list[int] = []
    for _, line in lines:
        if counts and line == b"\\1-grams:":
            return counts
        if declared := _COUNT.fullmatch(line):
            counts.append(int(declared[1]))
    raise ModelError(
        f"{name} is no ARPA model, and no binary one of KenLM's. build_lm makes one from text, "
        "and --background takes text itself."
    )


def _section(lines: Lines, order: int, counts: list[int], name: str) -> Iterator[bytes]:
    """The lines of one order. It also takes the title that follows them."""
    found, is_top = 0, order == len(counts)
    for number, line in lines:
        if line.startswith(b"\\"):
            break
        try:
            yield _ngram_line(line, order, is_top)
        except ValueError:
            raise ModelError(f"{name}, line {number:,}: this is no {order}-gram. {_REMEDY}") from None
        found += 1
    else:
        raise ModelError(f"{name} is cut short: it ends among its {order}-grams. {_REMEDY}")
    if found != counts[order - 1]:
        raise ModelError(f"{name} declares {counts[order - 1]:,} {order}-grams, and has {found:,}. {_REMEDY}")


def _ngram_line(line: bytes, order: int, is_top: bool) -> bytes:
    log10, *rest = _FIELD.findall(line)
    words, back_off = rest[:order], rest[order:]
    if len(words) < order or len(back_off) > 1:
        raise ValueError("not a number, the words, and at most one more number")
    if b"<UNK>" in words:  # KenLM takes both spellings, and our cutting of a large model only one.
        words = [b"<unk>" if word == b"<UNK>" else word for word in words]
    # Rounding leaves IRSTLM with probabilities just over 1.
    fields = [b"0" if float(log10) > 0 else log10, b" ".join(words)]
    # The top order is no context, so its back-off would never be used.
    if back_off and float(back_off[0]) and not is_top:
        fields += back_off
    return b"\t".join(fields) + b"\n"
