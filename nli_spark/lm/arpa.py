"""The ARPA text format: writing a model's file, and reading one as any toolkit or editor leaves it."""

import gzip
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.compression import READ_ERRORS, open_unpacked
from nli_spark.errors import ModelError
from nli_spark.lm.symbols import END, START, UNKNOWN
from nli_spark.settings import MAX_ORDER
from nli_spark.storage.location import Location

LOWEST_LOG10 = -99  # how the format writes the logarithm of 0
_COUNT = re.compile(rb"ngram\s+\d+\s*=\s*(\d+)")
_IRSTLM_FORMATS = (b"iARPA", b"qARPA", b"qiARPA")
_BLOCK_BYTES = 4 << 20
_GZIP_LEVEL = 4  # twice as fast as zlib's default, for a file a few percent larger
_REMEDY = "Copy or build it again."


class Lines(NamedTuple):
    """Some lines of one section."""

    order: int
    number: int
    text: bytes


@dataclass(frozen=True)
class Ngrams:
    """The same, parsed."""

    order: int
    words: pa.Array  # of one line after another; the strings need not be UTF-8
    log10: NDArray[np.float32]
    back_offs: NDArray[np.float32]  # 0 where a line has none


@dataclass(frozen=True)
class Section:
    """The n-grams of one order."""

    ids: NDArray[np.int32]  # n-grams x order, with the first word first
    log10: NDArray[np.float32]


@dataclass(frozen=True)
class ArpaModel:
    symbols: list[str]  # by id; <unk>, <s> and </s> are 0, 1 and 2
    sections: list[Section]  # the unigrams come first


def packed(text: bytes, target: Location) -> bytes:
    """Compressed, if the target is. A gzip file may be a run of members, so each task packs its own."""
    return gzip.compress(text, _GZIP_LEVEL, mtime=0) if target.name.lower().endswith(".gz") else text


def arpa_pieces(
    counts: Sequence[int], blocks: Iterable[tuple[int, bytes]], pack: Callable[[bytes], bytes] = bytes
) -> Iterator[bytes]:
    """A file with this many n-grams of each order, from blocks of lines that come by order and name theirs.

    `pack` does to the headings what has been done to the blocks.
    """
    # KenLM loads a unigram model only if it has an empty section of bigrams.
    declared = list(enumerate([*counts, 0] if len(counts) == 1 else counts, 1))
    titles, begun = [b"\n\\%d-grams:\n" % order for order, _ in declared], 0
    yield pack(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % section for section in declared))
    for order, text in blocks:
        yield from map(pack, titles[begun:order])
        yield text
        begun = order
    yield pack(b"".join(titles[begun:]) + b"\n\\end\\\n")


def arpa_text(blocks: Iterable[Lines], order: int) -> bytes:
    """A whole file, for a model that fits in memory."""
    by_order = sorted(blocks, key=lambda lines: lines.order)
    counts = [sum(lines.number for lines in by_order if lines.order == n) for n in range(1, order + 1)]
    return b"".join(arpa_pieces(counts, ((lines.order, lines.text) for lines in by_order)))


def read_arpa(source: Path, name: str, longest: int = MAX_ORDER, most: int | None = None) -> ArpaModel:
    """A file's n-grams up to the order `longest`, or only about the first `most`. `name` is for messages."""
    found: list[Ngrams] = []
    with open_model(source, name) as content:
        counts, blocks = _read(content, name)
        for ngrams in blocks:
            if ngrams.order > longest or (most and sum(len(own.log10) for own in found) >= most):
                break
            found.append(ngrams)
    special = pa.array([UNKNOWN, START, END], pa.large_string())
    words = pa.concat_arrays([special, *(ngrams.words for ngrams in found)])
    encoded = words.cast(pa.large_binary()).dictionary_encode()
    ids, sections = encoded.indices.to_numpy()[len(special) :], []
    for order in range(1, min(len(counts), longest) + 1):
        log10 = np.concatenate([np.empty(0, np.float32), *(own.log10 for own in found if own.order == order)])
        own_ids, ids = np.split(ids, [order * len(log10)])
        sections.append(Section(own_ids.reshape(-1, order), log10))
    return ArpaModel([symbol.decode(errors="replace") for symbol in encoded.dictionary.to_pylist()], sections)


def repair_arpa(source: Path, target: Path, name: str) -> int:
    """Write the same model as KenLM wants it: with tabs and line feeds, unpacked. Returns its order."""
    with open_model(source, name) as content, target.open("wb") as repaired:
        counts, blocks = _read(content, name)
        formatted = ((ngrams.order, _formatted(ngrams, ngrams.order == len(counts))) for ngrams in blocks)
        repaired.writelines(arpa_pieces(counts, formatted))
    return len(counts)


def parse_lines(lines: pa.Array, order: int) -> Ngrams:
    """Trimmed lines of one order. A ValueError says that one is not a number, words, and perhaps a number."""
    spaced = pc.replace_substring(lines, "\t", " ")
    if b"  " in spaced.buffers()[2].to_pybytes():
        spaced = pc.replace_substring_regex(spaced, "  +", " ")
    by_line = pc.split_pattern(spaced, " ")
    fields, sizes = by_line.flatten(), pc.list_value_length(by_line).to_numpy()
    starts, has_back_off = np.cumsum(sizes) - sizes, sizes == order + 2
    if not (has_back_off | (sizes == order + 1)).all():
        raise ValueError("a line has too few or too many fields")
    log10 = fields.take(starts).cast(pa.float64()).to_numpy()
    back_offs = np.zeros(len(lines), np.float32)
    back_offs[has_back_off] = fields.take(starts[has_back_off] + order + 1).cast(pa.float64()).to_numpy()
    if np.isnan(log10).any() or not (back_offs < np.inf).all():
        raise ValueError("a line has no usable number")
    words = fields.take(np.add.outer(starts, np.arange(1, order + 1)).ravel())
    if (is_capital := pc.equal(words, "<UNK>")).true_count:  # KenLM takes both spellings.
        words = pc.if_else(is_capital, UNKNOWN, words)
    # Rounding leaves IRSTLM with probabilities just over 1, and KenLM refuses those and a weight of 0.
    return Ngrams(order, words, log10.clip(LOWEST_LOG10, 0).astype(np.float32), back_offs.clip(LOWEST_LOG10))


@contextmanager
def open_model(source: Path, name: str) -> Iterator[BinaryIO]:
    """A model's file, unpacked. Damage that shows while it is read is a ModelError."""
    try:
        with open_unpacked(source) as content:
            yield content
    except READ_ERRORS as error:
        # Only the system's own errors have a number, and a full disk is no fault of the file.
        if getattr(error, "errno", None):
            raise
        raise ModelError(f"{name} is cut short or cannot be unpacked. {_REMEDY}") from error


def _read(content: BinaryIO, name: str) -> tuple[list[int], Iterator[Ngrams]]:
    """A file's declared counts, and its blocks by order. No message quotes its words."""
    counts: list[int] = []
    for number, line in enumerate(map(bytes.strip, content), start=1):
        if line.removeprefix(b"\xef\xbb\xbf") in _IRSTLM_FORMATS:
            raise ModelError(
                f"{name} is in IRSTLM's own format, whose numbers are not yet the model's probabilities. "
                "Make an ARPA file of it with IRSTLM's `compile-lm --text=yes`."
            )
        if counts and line == b"\\1-grams:":
            return counts, _read_sections(content, number, counts, name)
        if declared := _COUNT.fullmatch(line):
            counts.append(int(declared[1]))
    raise ModelError(
        f"{name} is no ARPA model, and no binary one of KenLM's. build_lm makes one from text, "
        "and --background takes text itself."
    )


def _read_sections(content: BinaryIO, seen: int, counts: list[int], name: str) -> Iterator[Ngrams]:
    """The rest of a file, of which this many lines have been `seen`."""
    order, found = 1, 0
    while block := (content.read(_BLOCK_BYTES) + content.readline()).removesuffix(b"\n"):
        whole = pa.array([block], pa.large_binary()).view(pa.large_string())
        lines = pc.ascii_trim(pc.split_pattern(whole, "\n").flatten(), " \t\r")
        filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
        numbers, seen = filled + seen + 1, seen + len(lines)
        lines = lines.take(filled)
        titles = pc.indices_nonzero(pc.starts_with(lines, "\\")).to_pylist()
        for before, end in pairwise([-1, *titles, len(lines)]):
            if own := lines[before + 1 : end]:
                yield _parsed(own, numbers[before + 1 :], order, name)
                found += len(own)
            if end == len(lines):
                break
            if found != (declared := counts[order - 1]):
                raise ModelError(f"{name} declares {declared:,} {order}-grams, and has {found:,}. {_REMEDY}")
            if order == len(counts):
                return
            order, found = order + 1, 0
    raise ModelError(f"{name} is cut short: it ends among its {order}-grams. {_REMEDY}")


def _parsed(lines: pa.Array, line_numbers: NDArray[np.integer], order: int, name: str) -> Ngrams:
    def attempt(last: int) -> Ngrams | None:
        try:
            return parse_lines(lines[: last + 1], order)
        except ValueError:
            return None

    if ngrams := attempt(len(lines)):
        return ngrams
    first_bad = bisect_left(range(len(lines)), True, key=lambda last: attempt(last) is None)
    raise ModelError(f"{name}, line {line_numbers[first_bad]:,}: this is no {order}-gram. {_REMEDY}")


def _formatted(ngrams: Ngrams, is_top: bool) -> bytes:
    space, tab, line_end = (pa.scalar(mark, pa.large_string()) for mark in " \t\n")
    log10, back_offs = (pa.array(own).cast(pa.large_string()) for own in (ngrams.log10, ngrams.back_offs))
    words = pa.LargeListArray.from_arrays(np.arange(len(log10) + 1) * ngrams.order, ngrams.words)
    # The top order is no context, so its back-off would never be used.
    fields = [log10, pc.binary_join(words, space), *([] if is_top else [back_offs])]
    lines = pa.LargeListArray.from_arrays([0, len(log10)], pc.binary_join_element_wise(*fields, tab))
    return pc.binary_join(lines, line_end)[0].as_buffer().to_pybytes() + b"\n"
