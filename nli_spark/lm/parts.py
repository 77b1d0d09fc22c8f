"""How the shards' lines become one file on a cluster: tasks write parts, and the driver joins them.

A part is a run of blocks, each after a header that says where it belongs. A gzip file may be a run of
compressed members, so the tasks compress too, and the driver only ever copies.
"""

import gzip
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nli_spark.lm.arpa import Lines, headings
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to

_HEADER = struct.Struct("<IIQ")  # model, order, bytes
_ROW_END = b"\n"  # which Spark's text writer puts after each block
_GZIP_LEVEL = 4  # twice as fast as zlib's default, for a file a few percent larger


@dataclass(frozen=True)
class Block:
    """Where some lines of a model lie."""

    model: int
    order: int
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
    return _HEADER.pack(model, lines.order, len(content)) + content


def write_part(file: Path, blocks: Iterable[bytes]) -> None:
    """Write framed blocks as Spark does."""
    with file.open("wb") as part:
        for block in blocks:
            part.writelines([block, _ROW_END])


def list_blocks(file: Path) -> Iterator[Block]:
    with file.open("rb") as part:
        while header := part.read(_HEADER.size):
            model, order, size = _HEADER.unpack(header)
            yield Block(model, order, file, part.tell(), size)
            part.seek(size + len(_ROW_END), 1)


def write_model(counts: Sequence[int], pieces: Iterable[tuple[int, bytes]], target: Location) -> None:
    """Write a model from the stored pieces of its sections, each with its order. They come by order."""
    titles = [as_stored(heading, target) for heading in headings(counts)]
    with writing_to(target), target.writing() as path, path.open("wb") as model:
        begun = 0
        for order, content in pieces:
            model.writelines([*titles[begun:order], content])
            begun = order
        model.writelines(titles[begun:])
