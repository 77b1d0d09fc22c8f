"""How the shards' lines become one file: tasks write them in parts, and the driver copies them into order.

A part is a run of blocks, each after a header that says where it belongs. A gzip file may be a run of
compressed members, so the tasks compress too, and the driver only ever copies.
"""

import gzip
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nli_spark.lm.arpa import Lines, headings
from nli_spark.runtime.outputs import writing_to
from nli_spark.runtime.storage import Location

_HEADER = struct.Struct("<IIQQ")  # model, order, lines, bytes
_ROW_END = b"\n"  # which Spark's text writer puts after each block
_GZIP_LEVEL = 4  # twice as fast as zlib's default, for a file a few percent larger


@dataclass(frozen=True)
class Block:
    """Where some lines of a model lie."""

    model: int
    order: int
    count: int
    file: Path
    start: int
    size: int

    def read(self) -> bytes:
        with self.file.open("rb") as part:
            part.seek(self.start)
            return part.read(self.size)


def is_gzipped(model: Location) -> bool:
    return model.name.lower().endswith(".gz")


def as_stored(text: bytes, target: Location) -> bytes:
    return gzip.compress(text, _GZIP_LEVEL, mtime=0) if is_gzipped(target) else text


def framed(model: int, lines: Lines, target: Location) -> bytes:
    content = as_stored(lines.text, target)
    return _HEADER.pack(model, lines.order, lines.count, len(content)) + content


def write_part(file: Path, blocks: Iterable[bytes]) -> None:
    """Write framed blocks as Spark does."""
    with file.open("wb") as part:
        for block in blocks:
            part.writelines([block, _ROW_END])


def list_blocks(file: Path) -> Iterator[Block]:
    with file.open("rb") as part:
        while header := part.read(_HEADER.size):
            model, order, count, size = _HEADER.unpack(header)
            yield Block(model, order, count, file, part.tell(), size)
            part.seek(size + len(_ROW_END), 1)


def join_blocks(blocks: Sequence[Block], order: int, target: Location) -> list[int]:
    """Write one model, holding a block at a time, and return its number of n-grams of each order."""
    counts = [sum(block.count for block in blocks if block.order == n) for n in range(1, order + 1)]
    with writing_to(target), target.writing() as path, path.open("wb") as model:
        for n, heading in enumerate(headings(counts), 1):
            model.write(as_stored(heading, target))
            model.writelines(block.read() for block in blocks if block.order == n)
    return counts
